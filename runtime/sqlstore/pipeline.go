package sqlstore

import (
	"context"
	"strings"
)

// A pipeliner is the driver of a *sql.DB that can send several prepared statements
// in one round trip. Package pgxstore has one.
type pipeliner interface {
	// Pipeline runs the statements in order on one of the driver's connections, until
	// one fails. It counts the rows that the last one affected.
	Pipeline(ctx context.Context, driverConn any, texts []string, args [][]any) (int64, error)
}

// A step is one statement of a pipeline.
type step struct {
	text string
	args []any
}

// step binds the named statement. Without a pipeliner, several statements can only
// go as one text that has no arguments, which the server has to plan each time.
func (s *Store) step(name string, args ...any) step {
	text, bound := s.sql[name].write(args, s.pipeliner == nil)
	return step{text, bound}
}

// pipeline sends statements to PostgreSQL in one round trip, and counts the rows that
// the last one affected.
func (t *transaction) pipeline(ctx context.Context, steps ...step) (affected int64, err error) {
	texts, args := make([]string, len(steps)), make([][]any, len(steps))
	for i, step := range steps {
		texts[i], args[i] = step.text, step.args
	}
	if native := t.store.pipeliner; native != nil {
		err = t.conn.Raw(func(driverConn any) (err error) {
			affected, err = native.Pipeline(ctx, driverConn, texts, args)
			return err
		})
		return affected, err
	}
	result, err := t.conn.ExecContext(ctx, strings.Join(texts, "; "))
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

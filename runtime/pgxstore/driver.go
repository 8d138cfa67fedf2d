package pgxstore

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

// A nativeDriver gives sqlstore what pgx can do and database/sql cannot.
type nativeDriver struct {
	sqldriver.Driver
	pool *pgxpool.Pool
}

func (c connector) Driver() sqldriver.Driver { return nativeDriver{c.Connector.Driver(), c.pool} }

// Direct returns a connector that logs in as the pool does, but runs no AfterConnect.
func (n nativeDriver) Direct() sqldriver.Connector {
	config := n.pool.Config()
	if config.BeforeConnect == nil {
		return stdlib.GetConnector(*config.ConnConfig)
	}
	return stdlib.GetConnector(*config.ConnConfig, stdlib.OptionBeforeConnect(config.BeforeConnect))
}

// Full counts the connections that the application has taken too, which the *sql.DB cannot see.
func (n nativeDriver) Full() bool {
	stat := n.pool.Stat()
	return stat.AcquiredConns() >= stat.MaxConns()
}

// Pipeline runs statements as one batch, and counts the rows that the last one affected.
func (nativeDriver) Pipeline(ctx context.Context, driverConn any, texts []string, args [][]any) (affected int64, err error) {
	var batch pgx.Batch
	for i, text := range texts {
		batch.Queue(text, args[i]...).Exec(func(tag pgconn.CommandTag) error {
			affected = tag.RowsAffected()
			return nil
		})
	}
	err = driverConn.(*stdlib.Conn).Conn().SendBatch(ctx, &batch).Close()
	return affected, err
}

// Listen takes a connection out of the pool for good, so that it does not count against the limit.
func (n nativeDriver) Listen(ctx context.Context, channel string, ready func(), deliver func(payload string)) error {
	pooled, err := n.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer pooled.Release() // does nothing after Hijack

	// A pooler makes up the process number that it gives a client. It would leave the
	// LISTEN on a session that it shares out, whose next users would get the notifications.
	var pid int64
	if err := pooled.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid); err != nil {
		return err
	}
	if pid != int64(pooled.Conn().PgConn().PID()) {
		return errors.ErrUnsupported
	}

	conn := pooled.Hijack()
	defer conn.Close(ctx) //nolint:errcheck // the socket is closed in any case
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize()); err != nil {
		return err
	}
	ready()
	for {
		notification, err := conn.WaitForNotification(ctx)
		switch {
		case err != nil:
			return err
		case notification == nil: // the pool's own OnNotification has taken it
			return errors.ErrUnsupported
		case notification.Channel == channel:
			deliver(notification.Payload)
		}
	}
}

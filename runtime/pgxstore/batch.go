package pgxstore

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lockgen/lockgen/runtime/internal/txscope"
)

var errBatchOpen = errors.New("pgxstore: the transaction's one connection is busy with a batch: close its results first")

func (t *tx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	results := &batchResults{scope: t.scope}
	if beginsTransaction(batch) {
		// PostgreSQL only warns of the BEGIN in the batch, and a savepoint takes its place.
		if results.tx, results.err = t.Begin(ctx); results.err != nil {
			return results
		}
		t = results.tx.(*tx)
	}
	results.err = t.use(ctx, "", func(conn *pgx.Conn) error {
		results.BatchResults = conn.SendBatch(ctx, batch)
		t.scope.Reading(results.checkClosed)
		return nil
	})
	return results
}

// beginsTransaction reports whether the BeginTx that recent versions of pgx have
// was called on batch. Its Commit would otherwise commit the whole call.
func beginsTransaction(batch *pgx.Batch) bool {
	options := reflect.ValueOf(batch).Elem().FieldByName("txOptions")
	return options.IsValid() && !options.IsZero()
}

// batchResults have the connection to themselves until they are closed. Other
// statements cannot wait for that, since they may come from the batch's own callbacks.
type batchResults struct {
	pgx.BatchResults
	scope  *txscope.Scope
	tx     pgx.Tx
	err    error // why the batch was not sent
	closed atomic.Bool
}

func (b *batchResults) checkClosed() error {
	if !b.closed.Load() {
		return errBatchOpen
	}
	return nil
}

func (b *batchResults) unusable() error {
	if b.err == nil && !b.closed.Load() && b.scope.Ended() {
		return asTxClosed(txscope.ErrEnded)
	}
	return b.err
}

func (b *batchResults) Exec() (pgconn.CommandTag, error) {
	if err := b.unusable(); err != nil {
		return pgconn.CommandTag{}, err
	}
	return b.BatchResults.Exec()
}

func (b *batchResults) Query() (pgx.Rows, error) {
	if err := b.unusable(); err != nil {
		return failedRows(err), err
	}
	return b.BatchResults.Query()
}

func (b *batchResults) QueryRow() pgx.Row {
	r, _ := b.Query() // the rows have the error too
	return row{r}
}

// Tx returns the transaction that the batch has begun, if any.
func (b *batchResults) Tx() pgx.Tx { return b.tx }

func (b *batchResults) Close() error {
	if err := b.unusable(); err != nil {
		return err
	}
	defer b.closed.Store(true)
	return b.BatchResults.Close()
}

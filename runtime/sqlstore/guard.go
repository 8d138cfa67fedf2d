package sqlstore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strconv"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
)

// readerSeats is how many transactions can read one key at once on MySQL.
const readerSeats = 32

// The answers of the guard statements.
const (
	guardBusy = iota
	guardTaken
	guardSeatTaken
)

// guard makes one try at the locks that keep other transactions off the keys.
//
// They are the database's own named locks rather than locks on rows. A row would
// have to stay for each key, or be inserted by the transaction, and InnoDB turns
// a wait for such a row into a gap lock that stops unrelated keys.
func (t *transaction) guard(ctx context.Context, req driver.TxRequest) error {
	if t.store.dialect == SQLite {
		_, err := t.store.sql.guardWrite.affect(ctx, t.tx)
		return err
	}
	for _, key := range req.Keys {
		answer, err := t.guardKey(ctx, key, req.Mode)
		if err != nil {
			return err
		}
		if answer != guardTaken {
			return driver.ErrBusy
		}
	}
	return nil
}

func (t *transaction) guardKey(ctx context.Context, key string, mode driver.Mode) (answer int64, err error) {
	limited, cancel := context.WithTimeout(ctx, driver.MaxReplyTimeout)
	defer cancel()
	defer func() {
		if err != nil && limited.Err() != nil {
			err = errNoReply
		}
	}()

	s := t.store
	st := &s.sql.guardWrite
	if mode == driver.Read {
		st = &s.sql.guardRead
	}
	sum := sha256.Sum256([]byte(*s.scope.Load() + "\x00" + key))
	if s.dialect == Postgres {
		return st.number(limited, t.tx, int64(binary.BigEndian.Uint64(sum[:])))
	}
	name := "lockgen:" + hex.EncodeToString(sum[:16])
	for i := range readerSeats {
		answer, err = st.number(limited, t.tx, name, name+"/"+strconv.Itoa((t.seat+i)%readerSeats))
		if answer != guardSeatTaken {
			break
		}
	}
	return answer, err
}

// pollGuards repeats try while it returns ErrBusy, until the deadline. Waiting in
// the database instead could not be cancelled without losing the transaction.
func pollGuards(ctx context.Context, deadline time.Time, try func() error) error {
	for n := 0; ctx.Err() == nil; n++ {
		err := try()
		if err != nil && ctx.Err() != nil {
			break
		}
		if !errors.Is(err, driver.ErrBusy) {
			return err
		}
		pause := driver.Backoff(min(n+1, 6))
		if !deadline.IsZero() {
			left := time.Until(deadline)
			if left <= 0 {
				return err
			}
			pause = min(pause, left)
		}
		_ = driver.Sleep(ctx, pause) // the loop looks at ctx
	}
	return ctx.Err()
}

package sqlstore

import (
	"context"
	"database/sql"
	"os"

	"github.com/lockgen/lockgen/runtime/driver"
)

// CheckLocks implements [driver.Transactor].
func (s *Store) CheckLocks(locks driver.Store) error {
	inSQL, ok := locks.(interface{ self() *Store })
	if !ok {
		return nil
	}
	other := inSQL.self()
	if s.db == other.db {
		s.txLimit.poolServesLocks.Store(true)
	}
	switch {
	case s.dialect == SQLite && other.dialect == SQLite:
		if s.db == other.db || s.sharesFile(other) {
			return driver.Refuse("sqlstore: one SQLite file cannot serve both leases and tx=true, since an open transaction " +
				"blocks renewals: keep the locks in another file, or in memstore if there is one process")
		}
	case s.db == other.db && s.connLimit() == 1:
		return driver.Refuse("sqlstore: one connection cannot serve both leases and tx=true, since an open transaction " +
			"blocks renewals: raise SetMaxOpenConns, or give the locks a *sql.DB of their own")
	}
	return nil
}

// self finds the Store in a type that embeds one.
func (s *Store) self() *Store { return s }

func (s *Store) sharesFile(other *Store) bool {
	a, errA := os.Stat(s.file())
	b, errB := os.Stat(other.file())
	return errA == nil && errB == nil && os.SameFile(a, b)
}

// file returns SQLite's path, or nothing if the database is in memory or cannot
// be opened, which its first use will report.
func (s *Store) file() string {
	for _, known := range []*string{s.database.Load(), s.path.Load()} {
		if known != nil {
			return *known
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), driver.MaxReplyTimeout)
	defer cancel()
	var path string
	err := s.sql["locate"].each(ctx, s.db, func(rows *sql.Rows) error {
		var name, file string
		err := rows.Scan(new(int), &name, &file)
		if name == "main" {
			path = file
		}
		return err
	})
	if err == nil {
		s.path.Store(&path)
	}
	return path
}

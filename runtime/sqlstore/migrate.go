package sqlstore

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"regexp"

	"github.com/lockgen/lockgen/runtime/driver"
)

// schemaVersion covers the tables and the JSON in them. The highest version in
// lockgen_schema is that of the oldest code that may still use them. So a migration
// that older code can live with must not raise it: see docs/maintainers/formats.md.
const schemaVersion = 1

//go:embed schema/*/*.sql
var schemaFiles embed.FS

// statementEnd is a semicolon before a blank line.
var statementEnd = regexp.MustCompile(`;\r?\n\r?\n`)

var errNoVersion = errors.New("lockgen_schema has no version")

func (p *pool) schemaFile() string { return "schema/" + string(p.dialect) + "/001_lockgen.sql" }

func (p *pool) migrationAdvice() string {
	return "call (*sqlstore.Store).Migrate, or apply lockgen's runtime/sqlstore/" + p.schemaFile()
}

// Migrate creates the store's tables. Any number of instances may call it at
// once. If the tables are there it only reads, and needs no right to create any.
func (s *Store) Migrate(ctx context.Context) error {
	err := retryConflicts(ctx, func() error {
		err := s.checkSchema(ctx, s.db)
		if classify(err) == missingTable || errors.Is(err, errNoVersion) {
			if err = s.createTables(ctx); err == nil {
				err = s.checkSchema(ctx, s.db)
			}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("sqlstore: migrate: %w", s.explain(err))
	}
	return nil
}

func (s *Store) createTables(ctx context.Context) error {
	script, err := schemaFiles.ReadFile(s.schemaFile())
	if err != nil {
		return err
	}
	if s.dialect != Postgres {
		// Each statement is safe beside its like, and the version comes last.
		return runScript(ctx, s.db, string(script))
	}
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after the commit
	if _, err := s.sql["migration_lock"].affect(ctx, tx); err != nil {
		return err
	}
	if s.schema != "" {
		if _, err := s.sql["use_schema"].affect(ctx, tx, s.schema); err != nil {
			return err
		}
	}
	if err := runScript(ctx, tx, string(script)); err != nil {
		return err
	}
	return tx.Commit()
}

func runScript(ctx context.Context, q querier, script string) error {
	for _, text := range statementEnd.Split(script, -1) {
		if _, err := q.ExecContext(ctx, text); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) checkSchemaOnce(ctx context.Context, q querier) error {
	if s.database.Load() != nil {
		return nil
	}
	return s.checkSchema(ctx, q)
}

// checkSchema refuses a database that the store cannot work with, and reads the
// clock of one that it can.
func (s *Store) checkSchema(ctx context.Context, q querier) error {
	var (
		version       sql.NullInt64
		now           int64
		name, foundIn string
		autocommit    bool
	)
	err := s.sql["describe"].each(ctx, q, func(rows *sql.Rows) error {
		return rows.Scan(&version, &now, &name, &autocommit, &foundIn)
	})
	switch {
	case err != nil:
		return err
	case !version.Valid:
		return driver.Refuse("sqlstore: %w: %s", errNoVersion, s.migrationAdvice())
	case version.Int64 > schemaVersion:
		return driver.Refuse("sqlstore: the tables need schema version %d, but this lockgen knows only version %d: "+
			"run the lockgen that migrated them (go get github.com/lockgen/lockgen/runtime)", version.Int64, schemaVersion)
	case foundIn != "" && s.schema == "":
		return driver.Refuse("sqlstore: the search_path finds the tables in the schema %q, which is not its first: to go on using them, "+
			"pass sqlstore.WithSchema(%[1]q); for separate locks and records, pass the name of another schema and migrate", foundIn)
	case !autocommit:
		return driver.Refuse("sqlstore: autocommit is off, so nobody else would see a lock: add autocommit=1 to the data source")
	}
	s.clock.observe(now)
	s.database.Store(&name)
	return nil
}

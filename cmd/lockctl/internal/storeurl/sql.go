package storeurl

import (
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers "sqlite"

	"github.com/lockgen/lockgen/runtime/sqlstore"
)

func openPostgres(u *url.URL) (Locks, io.Closer, error) {
	config, err := pgx.ParseConfig(u.String())
	if err != nil {
		// The text is "cannot parse `URL`: reason", and pgx does not always mask the password in it.
		text := err.Error()
		return nil, nil, errors.New("the PostgreSQL URL is not valid" + text[strings.LastIndexByte(text, '`')+1:])
	}
	db := stdlib.OpenDB(*config)
	return sqlstore.New(db, sqlstore.Postgres), db, nil
}

func openMySQL(u *url.URL) (Locks, io.Closer, error) {
	if u.Query().Has("password") {
		// The driver would send it as SET password=..., which changes it.
		return nil, nil, errors.New("a MySQL password goes before the host: mysql://USER:PASSWORD@HOST/DATABASE")
	}
	// Only the host and the parameters go through the DSN, which cannot escape a user or a password.
	config, err := mysql.ParseDSN("tcp(" + u.Host + ")/?" + u.Query().Encode())
	if err != nil {
		return nil, nil, err
	}
	config.User, config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, nil, err
	}
	db := sql.OpenDB(connector)
	return sqlstore.New(db, sqlstore.MySQL), db, nil
}

func openSQLite(path string) (Locks, io.Closer, error) {
	// SQLite would create the file, or say only that it cannot open one.
	if _, err := os.Stat(path); err != nil {
		return nil, nil, fmt.Errorf("no SQLite database: %w", err)
	}
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(filepath.ToSlash(path))+"?mode=rw")
	if err != nil {
		return nil, nil, err
	}
	return sqlstore.New(db, sqlstore.SQLite), db, nil
}

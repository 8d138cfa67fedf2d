package testserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"strings"
	"testing"
	"time"
)

// execute runs one statement on a connection of its own.
func execute(driver, dsn, statement string) error {
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	return err
}

// createDatabase returns the name of a new database, which goes with its server.
func createDatabase(tb testing.TB, driver, dsn string) string {
	tb.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	check(tb, execute(driver, dsn, "CREATE DATABASE "+name))
	return name
}

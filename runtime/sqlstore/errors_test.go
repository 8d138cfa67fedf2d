//go:build go1.26

package sqlstore

import (
	"errors"
	"strings"
	"testing"

	"github.com/lockgen/lockgen/runtime/driver"
)

// The servers of the other tests do not give these errors. They read as go-sql-driver/mysql prints them.
func TestMySQLFaultsThatNoRetryCuresAreRefused(t *testing.T) {
	for text, fix := range map[string]string{
		"Error 1290 (HY000): The MySQL server is running with the --read-only option so it cannot execute this statement": "the primary",
		"Error 1836 (HY000): Running in read-only mode":                                                                   "the primary",
		"Error 1698 (28000): Access denied for user 'shop'@'localhost'":                                                   "its privileges",
		"Error 1820 (HY000): You must reset your password using ALTER USER statement before executing this statement.":    "its privileges",
		"Error 4151 (HY000): Access denied, this account is locked":                                                       "its privileges",
	} {
		err := (&pool{dialect: MySQL}).explain(errors.New(text))
		if !errors.Is(err, driver.ErrRefused) || !strings.Contains(err.Error(), fix) || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want a refusal that has %q and the server's words", err, fix)
		}
	}
}

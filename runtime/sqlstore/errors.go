package sqlstore

import (
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"

	"github.com/lockgen/lockgen/runtime/driver"
)

var (
	// errNoReply does not wrap a context's error, which a caller would take for that of its own context.
	errNoReply = fmt.Errorf("sqlstore: %w in time", driver.ErrNoReply)

	errRowChanged = errors.New("sqlstore: other processes keep changing the key's row")
)

// A fault is the kind of an error from the database.
type fault int

const (
	unanswered       fault = iota // nothing is known: the statement may have run, or may run yet
	unreachable                   // the same, and the server is out of reach or serves nobody
	conflict                      // it lost against another transaction and was undone, so it can be tried again
	rejected                      // it broke a constraint and was undone
	readOnly                      // the server or the session takes no writes
	missingSchema                 // there is no place for the tables
	missingTable                  // the migration has not been applied
	missingSavepoint              // the transaction that set it is over
	misconfigured                 // credentials, privileges or the dialect are wrong
)

var (
	// postgresFaults is by SQLSTATE, or by its first two characters.
	postgresFaults = map[string]fault{
		"40001": conflict, "40P01": conflict, "55P03": conflict, // serialization, deadlock, lock_timeout
		"57P01": unreachable, "57P02": unreachable, "57P03": unreachable, // shutdown, crash, start-up
		"23": rejected, "P0": rejected, // a constraint, a trigger
		"25006": readOnly,
		"3F000": missingSchema,
		"42P01": missingTable,
		"28":    misconfigured, "42": misconfigured, "0A": misconfigured, // credentials, syntax or privilege, feature
		"3D": misconfigured, "26": misconfigured, // no such database, no such prepared statement
	}

	mysqlNumber = regexp.MustCompile(`^Error (\d+)`)
	mysqlFaults = map[string]fault{
		"1020": conflict, "1205": conflict, "1213": conflict, // changed since the snapshot, lock wait timeout, deadlock
		"1290": readOnly, "1792": readOnly, "1836": readOnly,
		"1053": unreachable, // shutdown
		"1146": missingTable,
		"1305": missingSavepoint,
		"1045": misconfigured, "1698": misconfigured, "1251": misconfigured, // credentials
		"1820": misconfigured, "1862": misconfigured, "3118": misconfigured, "4151": misconfigured, // expired, locked
		"1129": misconfigured, "1130": misconfigured, "3159": misconfigured, // the host is not let in, or not without TLS
		"1044": misconfigured, "1046": misconfigured, "1049": misconfigured, // the database
		"1054": misconfigured, "1064": misconfigured, "1142": misconfigured, "1143": misconfigured, // syntax, privilege
	}

	// phrases is for errors without a useful code: those of SQLite, of the drivers
	// themselves, and of PgBouncer.
	phrases = map[fault][]string{
		unreachable:      {"invalid connection", "conn closed", "cannot connect to server", "cached error: connect failed"},
		conflict:         {"database is locked", "table is locked"},
		rejected:         {"constraint failed"},
		missingTable:     {"no such table"},
		missingSavepoint: {"no such savepoint"},
		misconfigured: {
			"no such column", "no such function", "syntax error", "unrecognized token", "readonly database",
			"file is not a database", "unable to open database file", "authentication failed", "no such database", "no such user",
			`" does not exist`, "login rejected", "unsupported startup parameter", "SSL required", "SSL is not enabled",
			"server refused TLS", "does not support TLS", "remote error: tls", "password authentication", "authentication plugin",
		},
	}
)

// classify reads a driver's error without importing the driver. It does not go
// by the dialect, so that a wrong dialect is recognised too.
func classify(err error) fault {
	f := lookUp(err)
	if f == missingTable && !strings.Contains(err.Error(), "lockgen_") {
		return misconfigured // a table of another dialect's catalogue
	}
	return f
}

func lookUp(err error) fault {
	switch state := sqlState(err); {
	case err == nil, errors.Is(err, errHostUntried):
		return unanswered
	case errors.Is(err, errRowChanged):
		return conflict
	case errors.Is(driver.RefuseBadCertificate(err), driver.ErrRefused):
		return misconfigured
	case state != "" && state != "08P01": // PgBouncer has the latter for every fault
		if f, known := postgresFaults[state]; known {
			return f
		}
		return postgresFaults[state[:min(2, len(state))]]
	}
	text := err.Error()
	if number := mysqlNumber.FindStringSubmatch(text); number != nil {
		return mysqlFaults[number[1]]
	}
	for f := misconfigured; f > unanswered; f-- {
		for _, phrase := range phrases[f] {
			if strings.Contains(text, phrase) {
				return f
			}
		}
	}
	if errors.As(err, new(net.Error)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, sqldriver.ErrBadConn) {
		return unreachable
	}
	return unanswered
}

// inDoubt reports whether a statement that ended in err may have taken effect, or may yet.
func inDoubt(err error) bool { return err != nil && classify(err) <= unreachable }

// explain turns the faults that no retry cures into refusals.
func (p *pool) explain(err error) error {
	err = driver.RefuseBadCertificate(err)
	if err == nil || errors.Is(err, driver.ErrRefused) {
		return err
	}
	switch classify(err) {
	case missingSchema:
		return driver.Refuse("sqlstore: create the schema that WithSchema or the search_path names, and then migrate: %w", err)
	case missingTable:
		return driver.Refuse("sqlstore: a table is missing: %s: %w", p.migrationAdvice(), err)
	case readOnly:
		return driver.Refuse("sqlstore: the database is read-only: point the data source at the primary: %w", err)
	case misconfigured:
		return driver.Refuse("sqlstore: check the data source, its privileges and that its dialect is %s: %w", p.dialect, err)
	default:
		return err
	}
}

// sqlState returns PostgreSQL's code for an error, or nothing.
func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

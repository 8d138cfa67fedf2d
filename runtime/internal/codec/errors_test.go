//go:build go1.26

package codec_test

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/lockgen/lockgen/runtime/internal/codec"
)

var (
	errDeclined = errors.New("declined")
	errFrozen   = errors.New("frozen")
)

// elsewhere returns what a process that has just started replays for err.
func elsewhere(err error, types ...error) error {
	data := must(c.Encode(codec.Outcome{Err: err}))
	for _, sample := range types {
		codec.ForgetType(sample)
	}
	return codec.DecodeError(data)
}

type httpError struct {
	Code     int
	Message  any
	Internal error
	Token    string `lock:"-"`
	stack    []uintptr
	response *http.Response
}

func (e *httpError) Error() string { return "request failed" }
func (e *httpError) Unwrap() error { return e.Internal }

var errNotFound, errForbidden = &httpError{Code: 404}, &httpError{Code: 403}

func TestReplayedErrorMatchesWhatTheFirstMatched(t *testing.T) {
	_, missing := os.Open(filepath.Join(t.TempDir(), "missing"))
	targets := []error{errDeclined, errFrozen, errNotFound, errForbidden, fs.ErrNotExist, fs.ErrExist, syscall.ENOENT, sql.ErrNoRows}
	for _, first := range []error{
		errDeclined, errNotFound, missing,
		fmt.Errorf("pay: %w", errors.Join(errFrozen, fmt.Errorf("load: %w", sql.ErrNoRows))),
		errors.New("pay: declined"),
		&httpError{Code: 402, Internal: errDeclined},
	} {
		replayed := elsewhere(first, errNotFound, missing)
		if replayed.Error() != first.Error() {
			t.Errorf("got %q, want %q", replayed, first)
		}
		for i, target := range targets {
			if got, want := errors.Is(replayed, target), errors.Is(first, target); got != want {
				t.Errorf("%v matches target %d: %t", first, i, got)
			}
		}
	}
}

func TestAsFindsAConcreteTypeThatWasNeverRegistered(t *testing.T) {
	first := &httpError{402, map[string]any{"retry": false}, errDeclined, "secret", []uintptr{1}, &http.Response{}}
	got, ok := errors.AsType[*httpError](elsewhere(fmt.Errorf("pay: %w", first), first))
	if !ok || got.Code != 402 || !reflect.DeepEqual(got.Message, first.Message) || !errors.Is(got.Internal, errDeclined) || got.Token != "" {
		t.Errorf("got %#v", got)
	}
}

type kindError struct{ kind error }

func (kindError) Error() string          { return "no" }
func (e kindError) Is(target error) bool { return target == e.kind }
func (kindError) Status() int            { return 409 }

func TestMethodsOfAnErrorNeedItsType(t *testing.T) {
	type hasStatus interface{ Status() int }
	first := fmt.Errorf("pay: %w", kindError{errFrozen})
	replayed := elsewhere(first, kindError{})
	if errors.As(replayed, new(hasStatus)) {
		t.Error("the type was not forgotten")
	}
	codec.RegisterError(kindError{})
	if !errors.As(replayed, new(hasStatus)) || !errors.Is(replayed, errFrozen) || errors.Is(replayed, errDeclined) {
		t.Error("the methods of a registered type are not called")
	}
	codec.ForgetType(kindError{})
	if !errors.Is(elsewhere(first), errFrozen) {
		t.Error("the process that stored the error does not know its type")
	}
}

//nolint:errorlint // identity and the outermost type are what is tested
func TestRegisteredErrorComesBackAsItself(t *testing.T) {
	t.Cleanup(func() { codec.ForgetType(errNotFound); codec.ForgetType(errFrozen) })
	codec.RegisterError(errNotFound)
	codec.RegisterError(errFrozen)
	if elsewhere(errNotFound) != errNotFound || elsewhere(errFrozen) != errFrozen || !errors.Is(elsewhere(errDeclined), errDeclined) {
		t.Error("a variable has lost its identity")
	}
	if got, ok := elsewhere(&httpError{Code: 402, Internal: errDeclined}).(*httpError); !ok || got.Code != 402 || !errors.Is(got, errDeclined) {
		t.Errorf("got %#v", got)
	}
}

type responseError struct{ response *http.Response }

func (e *responseError) Error() string { return e.response.Status }

type loopError struct{ Self error }

func (*loopError) Error() string { return "loop" }

func TestAwkwardErrorsKeepTheirText(t *testing.T) {
	loop := &loopError{}
	loop.Self = loop
	for _, first := range []error{&responseError{&http.Response{Status: "402"}}, loop, errors.New("\xff\x00"), errors.New("")} {
		replayed := elsewhere(errors.Join(first, errDeclined))
		if replayed.Error() != first.Error()+"\ndeclined" || !errors.Is(replayed, errDeclined) || errors.As(replayed, new(*responseError)) {
			t.Errorf("a %T came back as %#v", first, replayed)
		}
	}
	if huge := strings.Repeat("x", 2<<20); !strings.HasPrefix(huge, elsewhere(errors.New(huge)).Error()) {
		t.Error("a long text was not cut")
	}
}

func TestReplayedErrorSurvivesBeingStoredByAnEnclosingCall(t *testing.T) {
	inner := elsewhere(&httpError{Code: 402, Internal: errDeclined})
	outer := elsewhere(fmt.Errorf("checkout: %w", inner), inner, errNotFound)
	if got, ok := errors.AsType[*httpError](outer); !ok || got.Code != 402 || !errors.Is(outer, errDeclined) {
		t.Errorf("got %#v", outer)
	}
}

func TestLargeErrorStillMatchesItsVariables(t *testing.T) {
	var joined error = errNotFound
	for row := range 300 { // each level repeats the text of all below it
		joined = errors.Join(joined, fmt.Errorf("row %d has no valid customer number", row))
	}
	if replayed := elsewhere(joined); replayed.Error() != joined.Error() || !errors.Is(replayed, errNotFound) || errors.Is(replayed, errForbidden) {
		t.Errorf("a join of many errors came back as %.80v", replayed)
	}
	page := fmt.Errorf("pay: %w", fmt.Errorf("%w: %s", errDeclined, strings.Repeat("x", 2<<20)))
	if replayed := elsewhere(page); !errors.Is(replayed, errDeclined) {
		t.Errorf("an error with a long text came back as %.80v", replayed)
	}
}

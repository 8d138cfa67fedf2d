// Package types has every kind of type in a signature.
package types

import (
	"context"
	"unsafe"

	"github.com/lockgen/lockgen/test/testdata/golden/accepted/signature_types/api"
)

const size = 4

type Context = context.Context

type Service struct{ name string }

func (s Service) title() string { return s.name }

func describe(s Service) string { return s.name }

//lock:key="token:"+token.ID
func (s *Service) Alias(ctx Context, token api.Token) (api.Token, error) { return token, nil }

//lock:key="tagged:"+in.ID
func (s *Service) Anonymous(ctx Context, in struct {
	ID string `json:"id,omitempty"`
}) (struct{ N int }, error) {
	return struct{ N int }{}, nil
}

//lock:key="digest:"+digest[size-1]
func (s *Service) Array(digest [size]byte, ctx Context) ([size]byte, error) { return digest, nil }

//lock:key="stream"
func (s *Service) Streams(ctx Context, in <-chan int, out chan<- func(...string) error, both chan (<-chan int)) (func() (int, error), error) {
	return nil, nil
}

//lock:key="raw"
func (s *Service) Others(ctx Context, p unsafe.Pointer, v interface{ Close() error }, rest ...any) (map[string][]*int, unsafe.Pointer, complex128, string, bool, error) {
	return nil, nil, 0, "", false, nil
}

// ByValue takes by value a type that has pointer methods too.
//
//lock:key=s.name+":"+s.title()+":"+describe(s)
func (s Service) ByValue(ctx Context) error { return nil }

// Counter has only value receivers, so its wrapper embeds a Counter.
type Counter map[string]int

//lock:key="counter:"+c[name]
func (c Counter) Add(ctx Context, name string) error { return nil }

// Package specimens holds types for the generator and the codec to judge alike.
package specimens

import (
	"database/sql"
	"encoding/json"
	"io"
	"math/big"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
	"unique"
	"unsafe"

	"google.golang.org/protobuf/types/known/structpb"
)

// All has a field for each specimen. Its tag lists what can be done with it.
type All struct {
	Scalars struct {
		B bool
		I int64
		U uint8
		F float32
		C complex128
		S string
	} `can:"store compare"`
	Time        time.Time                 `can:"store compare"`
	DefinedTime stamp                     `can:"store compare"`
	AliasedTime instant                   `can:"store compare"`
	Duration    time.Duration             `can:"store compare"`
	Null        sql.NullTime              `can:"store compare"`
	Array       [16]byte                  `can:"store compare"`
	Address     netip.Addr                `can:"store compare"`
	Blank       struct{ _ [0]func() }     `can:"store compare"`
	Unexported  struct{ cents int }       `can:"store compare"`
	Promoted    promoted                  `can:"store compare"`
	Big         *big.Int                  `can:"store compare write"`
	URL         *url.URL                  `can:"store compare write"`
	Raw         json.RawMessage           `can:"store compare write"`
	Recursive   *tree                     `can:"store compare write"`
	Generic     page[tree]                `can:"store compare write"`
	StructKeys  map[[2]int]time.Time      `can:"store compare write"`
	Message     *structpb.Value           `can:"store compare write messages"`
	Messages    page[*structpb.Struct]    `can:"store compare write messages"`
	Embedding   struct{ *structpb.Value } `can:"store compare write messages"`

	Tagged struct {
		Done func() `lock:"-"`
		Rows *int   `lock:"-"`
	} `can:"store compare"`
	TaggedMutex struct {
		mu *sync.Mutex `lock:"-"`
	} `can:"store"`
	TaggedBase struct {
		guarded `lock:"-"`
	} `can:"store"`
	Entity struct {
		halfSealed `json:"-"`
		Edges      struct{ Extra any }
		log        func()
	} `can:"write"`
	Guarded struct{ *guarded } `can:"write"`

	Sealed   sealed                `can:"store"`
	Any      any                   `can:"compare write"`
	Metadata map[string]any        `can:"compare write"`
	Handle   unique.Handle[string] `can:"compare write"`

	Func        func()                      `can:""`
	Chan        chan *int                   `can:""`
	Error       error                       `can:""`
	Reader      struct{ Body io.Reader }    `can:""`
	Mutex       struct{ mu sync.Mutex }     `can:""`
	Atomic      struct{ N atomic.Int64 }    `can:""`
	Uintptr     uintptr                     `can:""`
	Unsafe      unsafe.Pointer              `can:""`
	HalfSealed  halfSealed                  `can:""`
	Deep        page[struct{ Done func() }] `can:"write"`
	PointerKeys map[*int]bool               `can:"write"`
	Location    *time.Location              `can:"write"`
	Request     *http.Request               `can:"write"`
	DB          *sql.DB                     `can:"write"`
	Enclosing   struct {
		*structpb.Value
		F func()
	} `can:"write messages"`
}

type (
	stamp   time.Time
	instant = time.Time

	tree struct{ Children []*tree }

	page[T any] struct{ Items []T }

	// promoted has time.Time's marshalers, which know nothing of note.
	promoted struct {
		time.Time
		note string
	}

	guarded struct {
		mu    sync.RWMutex
		Items map[int]int
	}

	sealed     struct{ f func() }
	halfSealed struct{ f func() }
)

func (sealed) MarshalBinary() ([]byte, error) { return nil, nil }
func (*sealed) UnmarshalBinary([]byte) error  { return nil }

func (halfSealed) MarshalBinary() ([]byte, error) { return nil, nil }
func (*halfSealed) UnmarshalBinary(string) error  { return nil }

type number interface{ ~int | ~float64 }

// Generic has type parameters, of which those named OK pass.
func Generic[OK1 number, OK2 ~string | number, OK3 ~[]OK1, Any any, Comparable comparable, Method io.Reader, Mixed int | func()]() {
}

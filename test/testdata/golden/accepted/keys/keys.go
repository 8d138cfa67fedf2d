// Package keys has each form of key expression. Tests call its wrappers and
// look at the keys that they take.
package keys

import (
	"context"
	"errors"
	"fmt"
	_ "path"
	"strings"

	"github.com/lockgen/lockgen/test/testdata/golden/accepted/keys/other"
)

const shards = 16

type (
	OrderID string
	Level   uint8
	UUID    [2]byte
)

// String is not what a key uses: a Level is written as its number.
func (l Level) String() string { return "level" }

func (u UUID) String() string { return fmt.Sprintf("%x", u[:]) }

type Audit struct{ Tenant string }

type User struct {
	ID   int64
	VIP  bool
	Name *string
}

type Item struct{ SKU string }

type Request struct {
	*Audit
	User  *User
	Items []*Item
	Tags  map[string]string
}

// GetUser accepts nil, as the getters of protobuf do.
func (r *Request) GetUser() *User {
	if r == nil {
		return nil
	}
	return r.User
}

func region(tenant string) string { return strings.ToUpper(tenant) }

type Service struct{ Prefix string }

//lock:key=s.Prefix+":"+id+":"+level+":"+paid+":"+uuid+":"+n
func (s *Service) Kinds(ctx context.Context, id OrderID, level Level, paid bool, uuid UUID, n *int) error {
	return nil
}

//lock:key="user:"+req.User.ID+":"+req.User.Name
func (s *Service) Fields(ctx context.Context, req *Request) error { return nil }

//lock:key="user:"+req.GetUser().ID+":"+region(req.Tenant)
func (s *Service) Calls(ctx context.Context, req *Request) error { return nil }

//lock:key="sku:"+req.Items[0].SKU+":"+req.Items[i].SKU
func (s *Service) Index(ctx context.Context, req *Request, i int) error { return nil }

//lock:key="tag:"+req.Tags[name]
func (s *Service) Entry(ctx context.Context, req *Request, name string) error { return nil }

//lock:key="page:"+(offset/size+1)+":"+offset%size
func (s *Service) Arithmetic(ctx context.Context, offset, size int) error { return nil }

//lock:key=req.User != nil && req.User.VIP ? "vip:"+req.User.ID : "guest"
func (s *Service) Choice(ctx context.Context, req *Request) error { return nil }

//lock:key="stock:"+shard(id, shards)+":"+shard(id, n)
func (s *Service) Shard(ctx context.Context, id int64, n uint16) error { return nil }

//lock:key=lower(trim(email))+":"+upper(path.Base(file))
func (s *Service) Functions(ctx context.Context, email, file string) error { return nil }

//lock:key=map(req.Items, "sku:" + .SKU)
func (s *Service) Map(ctx context.Context, req *Request) error { return nil }

//lock:key=["order:"+id, map(skus, "sku:" + #), gift ? ["wrap", "card"] : "plain"]
func (s *Service) MixedList(ctx context.Context, id int, gift bool, skus ...string) error { return nil }

//lock:key=names
func (s *Service) Slice(ctx context.Context, names []string) error { return nil }

//lock:key=in+":"+len+":"+date+":"+not+":"+shard(shard, 4)
func (s *Service) Keywords(ctx context.Context, in string, len int, date, not, shard string) error {
	return nil
}

//lock:key="event:"+byPointer.Tenant+":"+byValue.Region()
func (s *Service) Hidden(ctx context.Context, byPointer *other.Event, byValue other.Event) error {
	return nil
}

type UserKey struct{}

var ErrAnonymous = errors.New("nobody is signed in")

func userOf(ctx context.Context) (*User, error) {
	if user, ok := ctx.Value(UserKey{}).(*User); ok {
		return user, nil
	}
	return nil, ErrAnonymous
}

//lock:key="cart:"+userOf(ctx).ID+":"+userOf(ctx).VIP fail="busy: "+userOf(ctx).ID
func (s *Service) Fallible(ctx context.Context, body func()) (int, error) {
	body()
	return 1, nil
}

//lock:key="sweep:"+userOf(ctx).ID onbusy=skip
func (s *Service) FallibleJob(ctx context.Context, body func()) { body() }

package refused

import (
	"context"
	"io"
	"net/http"
)

type Result struct{ Done chan bool }

//lock:idempotent=id
func NoConstant(id string) error { return nil }

//lock:idempotent="lockgen:"+id
func Reserved(id string) error { return nil }

//lock:idempotent="pay:"+id
func Pay(id string) error { return nil }

//lock:idempotent="pay:"+id
func Refund(id string) error { return nil }

//lock:idempotent="a:"+id
func Unstorable(ctx context.Context, id string) (*Result, error) { return nil, nil }

//lock:idempotent="b:"+id
func Incomparable(ctx context.Context, id string, body io.Reader) error { return nil }

//lock:idempotent="c:"+id same=[id, done]
func IncomparableSame(ctx context.Context, id string, done func()) error { return nil }

//lock:idempotent="d:"+r.URL.Path
func Request(r *http.Request) error { return nil }

//lock:idempotent="e:"+r.URL.Path same=none
func Handler(w http.ResponseWriter, r *http.Request) error { return nil }

//lock:key="a" ticket="abc"
func ConstantTicket() error { return nil }

//lock:idempotent="f:"+id same="cents"
func ConstantSame(id string, cents int) error { return nil }

//lock:idempotent="pay:back:"+id
func PayBack(ctx context.Context, id string) error { return nil }

//lock:idempotent="g:"+id result=json
func NotJSON(id string) (*Result, error) { return nil, nil }

//lock:idempotent="h:"+id when=id
func NoCondition(id string) error { return nil }

//lock:idempotent="i:"+id when=true
func ConstantCondition(id string) error { return nil }

//lock:key="j" onerror=rerun result=none when=id != ""
func NoRecord(id string) error { return nil }

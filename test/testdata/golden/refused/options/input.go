package refused

import "context"

//lock:kye="a"
func Misspelt() error { return nil }

//lock:key="a" waitTime=3s on-busy=skip colour=red
func Foreign() error { return nil }

//lock:key="a" wait=1s
//lock:key="b" wait=2s
func Repeated() error { return nil }

//lock:wait=3s
func NoKey() error { return nil }

//lock:
func Empty() error { return nil }

//lock:key="a" wait= lease=1s
//lock:tx
func NoValue() error { return nil }

//lock:key="a" tx
func BareWord() error { return nil }

//lock:key="a", wait=3s
func Comma() error { return nil }

//lock:key="a" mode=shared reentrant=no name=""
func BadWords() error { return nil }

//lock:key="a" mode=read // why not
func TrailingComment() error { return nil }

//lock:key="a" onbusy=skip wait=3s fail="busy"
func Contradictory() error { return nil }

//lock:idempotent="a:"+id onbusy=skip fallback=Empty mode=read
func ContradictoryRecord(id string) error { return nil }

//lock:key="a" keep=1h same=none onunknown=rerun
func Pointless() error { return nil }

const seconds = 3

//lock:key="a" wait=3000 lease=0 atleast=-1
func Numbers() error { return nil }

//lock:key="a" wait=seconds lease=n atleast=1d
func NotDurations(n int) error { return nil }

//lock:key="a" wait=-2s lease=fast ? 5 : 1s
func Negative(fast bool) error { return nil }

//lock:key="a" fail=409 ctx=n
func WrongTypes(n int) error { return nil }

//lock:key="a"
func TwoContexts(a, b context.Context) error { return nil }

//lock:key="a" tx=true
func TxWithoutContext() error { return nil }

func Waiver() {
	//lock:direct
}

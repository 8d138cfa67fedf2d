package codec

import (
	"reflect"
	"slices"
	"sync"
	"syscall"
)

// Go cannot find a type by its name, so a stored error gets its methods back only
// if this process has seen its type.
var registry = struct {
	sync.RWMutex
	types   map[string]reflect.Type // registered, or stored by this process
	samples map[string][]error      // registered
}{types: map[string]reflect.Type{}, samples: map[string][]error{}}

// The Is method of syscall.Errno is what makes a system error match fs.ErrNotExist and the like.
func init() { noteType(reflect.TypeFor[syscall.Errno]()) }

// RegisterError lets stored errors of sample's type come back as that type, and
// those that equal sample as sample itself.
func RegisterError(sample error) {
	t := reflect.TypeOf(sample)
	noteType(t)
	registry.Lock()
	defer registry.Unlock()
	registry.samples[typeName(t)] = append(registry.samples[typeName(t)], sample)
}

func noteType(t reflect.Type) {
	registry.Lock()
	defer registry.Unlock()
	registry.types[typeName(t)] = t
}

func knownType(name string) reflect.Type {
	registry.RLock()
	defer registry.RUnlock()
	return registry.types[name]
}

func registered(name string) []error {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Clip(registry.samples[name])
}

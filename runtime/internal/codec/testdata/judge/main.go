// Judge prints, as JSON, why the codec cannot store or compare each specimen.
// The generator's tests hold its own verdicts to these.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"reflect"

	"github.com/lockgen/lockgen/runtime/internal/codec"
	"github.com/lockgen/lockgen/runtime/internal/codec/testdata/specimens"
)

func main() {
	type verdict struct{ Store, Compare string }
	verdicts, all := map[string]verdict{}, reflect.TypeFor[specimens.All]()
	for i := range all.NumField() {
		f := all.Field(i)
		verdicts[f.Name] = verdict{fmt.Sprint(codec.Storable(f.Type)), fmt.Sprint(codec.Comparable(f.Type))}
	}
	if err := json.NewEncoder(os.Stdout).Encode(verdicts); err != nil {
		log.Fatal(err)
	}
}

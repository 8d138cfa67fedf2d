package zkstore

import (
	"encoding/json"

	"github.com/lockgen/lockgen/runtime/driver"
)

const labelVersion = 1

// A label is the data of a claim's node.
type label struct {
	Version   int    `json:"lockgen"`
	WaitingIn string `json:"waitingIn,omitempty"` // the ID of the claim's marker, until the grant
	Name      string `json:"name"`
	Host      string `json:"host"`
	PID       int    `json:"pid"`
}

func (c *claim) label(waitingIn string) []byte {
	p := driver.ThisProcess()
	data, _ := json.Marshal(label{labelVersion, waitingIn, c.request.Name, p.Host, p.PID}) // strings and numbers always encode
	return data
}

// decodeLabel returns the zero label for anybody else's data, such as Curator's.
func decodeLabel(data []byte) label {
	var l label
	if json.Unmarshal(data, &l) != nil || l.Version != labelVersion {
		return label{}
	}
	return l
}

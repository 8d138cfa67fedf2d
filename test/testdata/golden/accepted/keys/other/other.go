// Package other embeds a pointer that no other package can name.
package other

type audit struct{ Tenant string }

func (a *audit) Region() string { return "r-" + a.Tenant }

type Event struct {
	Name string
	*audit
}

func NewEvent(tenant string) Event { return Event{audit: &audit{tenant}} }

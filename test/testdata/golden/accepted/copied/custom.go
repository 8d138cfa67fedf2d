// DONT EDIT: Auto generated

package copied

import "context"

type Custom interface {
	//lock:key=s.tenant+":"+id
	Cancel(ctx context.Context, id string) error
}

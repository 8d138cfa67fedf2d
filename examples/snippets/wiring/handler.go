package wiring

import (
	"net/http"

	"github.com/lockgen/lockgen/runtime/lock"
	"github.com/lockgen/lockgen/runtime/lockhttp"
)

//lock:key="order:"+r.PathValue("id") wait=1s fail="this order is being changed"
func ship(w http.ResponseWriter, r *http.Request) error {
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// Routes returns the service's handler.
func Routes(locks *lock.Manager) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /orders/{id}/ship", respond(lockedShip(locks)))
	return mux
}

func respond(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := handle(w, r)
		if err == nil || lockhttp.WriteError(w, err) {
			return
		}
		http.Error(w, "internal error", http.StatusInternalServerError)
	}
}

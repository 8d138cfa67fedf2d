package wiring

import (
	"errors"
	"net/http"

	"github.com/lockgen/lockgen/runtime/lock"
)

//lock:key="order:"+r.PathValue("id") wait=1s fail="this order is being changed"
func ship(w http.ResponseWriter, r *http.Request) error {
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// Routes returns the service's handler.
func Routes(locks *lock.Manager) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /orders/{id}/ship", answer(lockedShip(locks)))
	return mux
}

func answer(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch err := handle(w, r); {
		case errors.Is(err, lock.ErrBusy):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			http.Error(w, "internal error", http.StatusInternalServerError)
		}
	}
}

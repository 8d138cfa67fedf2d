// Package handler has the HTTP handlers, which know nothing of locks.
package handler

import (
	"net/http"

	"github.com/zeromicro/go-zero/rest/httpx"

	"github.com/lockgen/lockgen/examples/frameworks/gozero/internal/logic"
	"github.com/lockgen/lockgen/examples/frameworks/gozero/internal/svc"
	"github.com/lockgen/lockgen/examples/frameworks/gozero/internal/types"
)

// PayHandler makes a logic object for each request.
func PayHandler(svcCtx *svc.ServiceContext) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, req := r.Context(), new(types.PayRequest)
		if err := httpx.Parse(r, req); err != nil {
			httpx.ErrorCtx(ctx, w, err)
			return
		}
		resp, err := logic.NewPayLogic(ctx, svcCtx).Pay(req)
		if err != nil {
			httpx.ErrorCtx(ctx, w, err)
			return
		}
		httpx.OkJsonCtx(ctx, w, resp)
	}
}

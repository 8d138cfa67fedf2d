.PHONY: demo

demo: ## Race buyers for stock, without the lock and with it; REDIS=host:port uses several processes
	go -C examples generate ./orderservice/demo
	go -C examples run ./orderservice/demo $(if $(REDIS),-redis '$(REDIS)')

.PHONY: demo

demo: ## Race buyers for stock, without the lock and with it; REDIS=host:port uses several processes
	@echo "Building the demo. With an empty Go cache that takes a minute or two."
	go -C examples generate ./orderservice/demo
	go -C examples run ./orderservice/demo $(if $(REDIS),-redis '$(REDIS)')

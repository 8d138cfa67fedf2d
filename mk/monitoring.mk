.PHONY: dashboard screenshot

dashboard: ## Rebuild monitoring/dashboard.json
	go -C monitoring/dashboard run .

screenshot: ## Retake docs/images/locks.png in Chromium
	go -C test test ./page -run TestShopInHTML -screenshot "$(CURDIR)/docs/images/locks.png"

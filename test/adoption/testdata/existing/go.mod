module shop

go 1.23

require (
	github.com/go-sql-driver/mysql v1.8.1
	github.com/jackc/pgx/v5 v5.6.0
	github.com/prometheus/client_golang v1.19.1
	github.com/redis/go-redis/v9 v9.7.0
	go.opentelemetry.io/otel v1.28.0
	google.golang.org/protobuf v1.34.2
)

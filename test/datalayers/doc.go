// Package datalayers tests the joined handles under the libraries that services
// reach their databases with: database/sql, GORM, sqlx, ent and pgx.
package datalayers

package gorm

import (
	"testing"

	"github.com/lockgen/lockgen/test/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

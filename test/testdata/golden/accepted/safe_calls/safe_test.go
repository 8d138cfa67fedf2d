package safe

import "context"

// Tests may call what they like.
var _ = new(Orders).check(context.Background(), "1")

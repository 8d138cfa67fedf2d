//go:build go1.26

package sqlstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestWhichConnectErrorsLeaveAHostUntried(t *testing.T) {
	const (
		aSilent  = "10.0.0.1:5432 (a): dial error: timeout: context deadline exceeded"
		aRefused = "10.0.0.1:5432 (a): dial error: connection refused"
		bSilent  = "[fd00::2]:5432 (b): dial error: timeout: context deadline exceeded"
	)
	for name, c := range map[string]struct {
		tries   []string
		untried bool
	}{
		"the first of two is silent":   {[]string{aSilent, bSilent}, true},
		"the last of two is silent":    {[]string{aRefused, bSilent}, false},
		"one host, with TLS and plain": {[]string{aSilent, aSilent}, false},
		"two, with TLS and plain":      {[]string{aRefused, bSilent, aSilent, bSilent}, false},
		"the name server is silent":    {[]string{"hostname resolving error: lookup a: i/o timeout", "lookup a: i/o timeout"}, false},
	} {
		err := errors.New("failed to connect to `user=shop database=shop`:\n\t" + strings.Join(c.tries, "\n\t"))
		if got := leftHostUntried(err); got != c.untried {
			t.Errorf("%s: untried = %v", name, got)
		}
	}
}

func TestUntriedHostIsNoOutageWhateverTheOthersSaid(t *testing.T) {
	for _, phrase := range phrases[unreachable] {
		if classify(fmt.Errorf("%w: %s", errHostUntried, phrase)) == unreachable {
			t.Errorf("%q makes it an outage", phrase)
		}
	}
}

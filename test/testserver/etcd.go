package testserver

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// Etcd is one member of an etcd cluster. It does not sync to disk, and hashes
// passwords quickly.
type Etcd struct {
	*Server
	TLSAddr string      // where it serves with cert.pem and key.pem, which are in its folder
	TLS     *tls.Config // trusts that certificate

	peerURL string
}

// StartEtcd starts a cluster of one member, with further flags.
func StartEtcd(tb testing.TB, flags ...string) *Etcd {
	tb.Helper()
	// A lone member waits for an election too.
	return startEtcd(tb, 1, append([]string{"--heartbeat-interval=20", "--election-timeout=200"}, flags...)).Members[0]
}

// EtcdCluster is three members.
type EtcdCluster struct {
	Members []*Etcd
}

// StartEtcdCluster starts three members, and returns once they have a leader.
func StartEtcdCluster(tb testing.TB, flags ...string) *EtcdCluster {
	tb.Helper()
	return startEtcd(tb, 3, flags)
}

func startEtcd(tb testing.TB, size int, flags []string) *EtcdCluster {
	tb.Helper()
	program, c := Program(tb, "etcd"), new(EtcdCluster)
	var peers []string
	for range size {
		e := &Etcd{Server: newServer(tb), TLSAddr: address(FreePort(tb)), peerURL: "http://" + address(FreePort(tb))}
		e.TLS = e.writeCertificate(tb, "cert.pem", "key.pem")
		c.Members, peers = append(c.Members, e), append(peers, fmt.Sprint(e.Port, "=", e.peerURL))
	}
	for _, e := range c.Members {
		clientURLs := "http://" + e.Addr + ",https://" + e.TLSAddr
		e.command = func() *exec.Cmd {
			return exec.Command(program, slices.Concat([]string{
				fmt.Sprint("--name=", e.Port), "--data-dir=data", "--initial-cluster=" + strings.Join(peers, ","),
				"--listen-peer-urls=" + e.peerURL, "--initial-advertise-peer-urls=" + e.peerURL,
				"--listen-client-urls=" + clientURLs, "--advertise-client-urls=" + clientURLs,
				"--cert-file=cert.pem", "--key-file=key.pem", "--enable-grpc-gateway=false",
				"--unsafe-no-fsync", "--bcrypt-cost=4", "--logger=zap", "--log-level=error",
			}, flags)...)
		}
		e.ready = func() error { return e.reports("/health", `"health":"true"`) }
		e.launch(tb)
	}
	c.AwaitHealthy(tb)
	return c
}

// Addrs lists the addresses of the members.
func (c *EtcdCluster) Addrs() (addrs []string) {
	for _, e := range c.Members {
		addrs = append(addrs, e.Addr)
	}
	return addrs
}

// AwaitHealthy returns once every member serves.
func (c *EtcdCluster) AwaitHealthy(tb testing.TB) {
	tb.Helper()
	for _, e := range c.Members {
		e.awaitReady(tb)
	}
}

// Roles waits until one of the members leads, and returns it and the others.
func (c *EtcdCluster) Roles(tb testing.TB) (leader *Etcd, followers []*Etcd) {
	tb.Helper()
	check(tb, poll(func() (err error) {
		for _, leader = range c.Members {
			if err = leader.reports("/metrics", "\netcd_server_is_leader 1"); err == nil {
				break
			}
		}
		return err
	}))
	return leader, slices.DeleteFunc(slices.Clone(c.Members), func(e *Etcd) bool { return e == leader })
}

func (e *Etcd) reports(path, want string) error {
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Get("http://" + e.Addr + path)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err == nil && !strings.Contains(string(text), want) {
		err = fmt.Errorf("%s of %s lacks %q: %.200s", path, e.Addr, want, text)
	}
	return err
}

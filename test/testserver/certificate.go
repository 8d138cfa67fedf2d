package testserver

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// writeCertificate writes a self-signed certificate for the loopback address
// and its key, and returns a client configuration that trusts it.
func (s *Server) writeCertificate(tb testing.TB, certFile, keyFile string) *tls.Config {
	tb.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	check(tb, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "testserver"},
		IPAddresses: []net.IP{net.ParseIP(host)},
		NotAfter:    time.Now().Add(24 * time.Hour),
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(tb, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(tb, err)

	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	s.write(tb, certFile, string(certPEM))
	s.write(tb, keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	return &tls.Config{RootCAs: roots, ServerName: host}
}

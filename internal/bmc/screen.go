package bmc

import (
	"encoding/binary"
	"net"
	"slices"

	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/types"
)

// A screen is the connection that the IPMI library gets. The library checks no
// reply's signature, so one changed bit could read as off; and a malformed reply makes
// it panic in a goroutine of its own. So the screen follows the login to learn the
// session's keys, and drops every datagram that is not sound.
//
// The offsets are those of IPMI 2.0, sections 13.6, 13.20 and 13.21.
type screen struct {
	net.Conn
	suite types.CipherSuiteID
	*credential

	sent   types.PayloadType // what the last request was
	rakp1  []byte
	k1, k2 []byte
}

const (
	rmcpHeader    = 4
	payloadOffset = 16
	sealedBits    = 0xc0 // encrypted and authenticated
)

// Dial makes the screen the library's proxy.
func (s *screen) Dial(string, string) (net.Conn, error) { return s, nil }

// split returns a datagram's payload, and its type with the sealed bits. One of IPMI 1.5 has neither.
func split(datagram []byte) (kind types.PayloadType, payload []byte) {
	if len(datagram) < payloadOffset || datagram[rmcpHeader] != byte(types.AuthTypeRMCPPlus) {
		return types.PayloadTypeIPMI, nil
	}
	end := payloadOffset + int(binary.LittleEndian.Uint16(datagram[payloadOffset-2:]))
	return types.PayloadType(datagram[rmcpHeader+1]), datagram[payloadOffset:min(end, len(datagram))]
}

func (s *screen) Write(datagram []byte) (int, error) {
	kind, payload := split(datagram)
	if s.sent = kind; kind == types.PayloadTypeRAKPMessage1 {
		s.rakp1 = slices.Clone(payload)
	}
	return s.Conn.Write(datagram)
}

func (s *screen) Read(buffer []byte) (int, error) {
	for {
		if n, err := s.Conn.Read(buffer); err != nil || s.sound(buffer[:n:n]) {
			return n, err
		}
	}
}

func (s *screen) sound(datagram []byte) (ok bool) {
	defer func() { ok = recover() == nil && ok }() // the library's parser may panic here, where it does no harm
	var message types.Rmcp
	if message.Unpack(datagram) != nil {
		return false
	}
	authentication, integrity, _, _ := types.GetCipherSuiteAlgorithms(s.suite)
	kind, payload := split(datagram)

	switch s.sent {
	case types.PayloadTypeRmcpOpenSessionRequest, types.PayloadTypeRAKPMessage1, types.PayloadTypeRAKPMessage3:
		if s.sent == types.PayloadTypeRAKPMessage1 && kind == types.PayloadTypeRAKPMessage2 && len(payload) >= 24 {
			_, s.k1, s.k2, _ = crypto.DeriveSessionKeys(authentication, s.rakp1[8:24], payload[8:24], s.rakp1[24], s.Username, crypto.PadPassword20([]byte(s.Password)))
		}
		return kind == s.sent+1 // its answer, and not a late one to the step before
	case types.PayloadTypeIPMI:
		if s.rakp1 == nil { // the one question that comes before the login
			if message.Session15 != nil {
				payload = message.Session15.Payload
			}
			return kind == types.PayloadTypeIPMI && new(types.IPMIResponse).Unpack(payload) == nil
		}
	}

	size, _ := crypto.IntegrityAuthCodeLen(integrity)
	signed, signature := datagram[rmcpHeader:len(datagram)-size], datagram[len(datagram)-size:]
	if want, err := crypto.SessionIntegrityAuthCode(integrity, signed, s.k1, ""); err != nil || s.k1 == nil || kind != sealedBits || !crypto.Equal(want, signature) {
		return false
	}
	plain, err := crypto.DecryptAESPayload(payload, s.k2)
	return err == nil && new(types.IPMIResponse).Unpack(plain) == nil
}

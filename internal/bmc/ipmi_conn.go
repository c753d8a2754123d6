package bmc

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"

	"github.com/bougou/go-ipmi/pkg/crypto"
	"github.com/bougou/go-ipmi/pkg/rmcpplus"
	"github.com/bougou/go-ipmi/pkg/types"
)

// A verifyingConn is the connection that the IPMI library gets. The library checks no
// reply's signature, so one changed bit could read as off; a malformed reply makes it
// panic in a goroutine of its own; and it accepts any cipher suite that the BMC chooses.
// So this connection follows the login to learn the session's suite and keys, and drops
// every datagram that is not sound.
//
// The offsets are those of IPMI 2.0, sections 13.6, 13.18, 13.20 and 13.21.
type verifyingConn struct {
	net.Conn
	*credential

	suite  types.CipherSuiteID // the BMC's choice, which may not be the one that was asked for
	sent   types.PayloadType   // what the last request was
	rakp1  []byte
	k1, k2 []byte
}

const (
	rmcpHeader    = 4
	payloadOffset = 16
	sealedBits    = 0xc0 // encrypted and authenticated
)

// Dial makes the connection the library's proxy.
func (s *verifyingConn) Dial(string, string) (net.Conn, error) { return s, nil }

// split returns a datagram's payload, and its type with the sealed bits. One of IPMI 1.5 has neither.
func split(datagram []byte) (kind types.PayloadType, payload []byte) {
	if len(datagram) < payloadOffset || datagram[rmcpHeader] != byte(types.AuthTypeRMCPPlus) {
		return types.PayloadTypeIPMI, nil
	}
	end := payloadOffset + int(binary.LittleEndian.Uint16(datagram[payloadOffset-2:]))
	return types.PayloadType(datagram[rmcpHeader+1]), datagram[payloadOffset:min(end, len(datagram))]
}

func (s *verifyingConn) Write(datagram []byte) (int, error) {
	kind, payload := split(datagram)
	if s.sent = kind; kind == types.PayloadTypeRAKPMessage1 {
		s.rakp1 = slices.Clone(payload)
	}
	return s.Conn.Write(datagram)
}

func (s *verifyingConn) Read(buffer []byte) (int, error) {
	for {
		n, err := s.Conn.Read(buffer)
		if err != nil {
			return n, err
		}
		datagram := buffer[:n:n]
		if !s.sound(datagram) {
			continue
		}
		if s.sent == types.PayloadTypeRmcpOpenSessionRequest {
			return n, s.adoptSuite(datagram)
		}
		return n, nil
	}
}

// adoptSuite notes the cipher suite in the BMC's Open Session response. It fails unless that is one of
// cipherSuites, which ends the login before the username or anything made from the password is sent.
func (s *verifyingConn) adoptSuite(datagram []byte) error {
	_, payload := split(datagram)
	var response rmcpplus.OpenSessionResponse
	if err := response.Unpack(payload); err != nil {
		return err
	}
	if response.RmcpStatusCode != types.RmcpStatusCodeNoErrors {
		return nil // the library reports the refusal
	}
	chosen := [3]uint8{response.AuthAlg, response.IntegrityAlg, response.CryptAlg}
	for _, suite := range cipherSuites {
		authentication, integrity, encryption, _ := types.GetCipherSuiteAlgorithms(suite)
		if chosen == [3]uint8{uint8(authentication), uint8(integrity), uint8(encryption)} {
			s.suite = suite
			return nil
		}
	}
	return errors.New("the BMC chose a weak cipher suite")
}

func (s *verifyingConn) sound(datagram []byte) (ok bool) {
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

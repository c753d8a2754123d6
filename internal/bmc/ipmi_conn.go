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

// A verifyingConn wraps the connection that the IPMI library uses. It works around three weaknesses of the library:
//   - The library does not check the signatures of replies, so one changed bit could make a machine look off.
//   - A malformed reply makes it panic in its own goroutine, which would crash the daemon.
//   - It accepts any cipher suite that the BMC chooses.
//
// A verifyingConn watches the login to learn the session's cipher suite and keys. It then drops every datagram that
// is malformed or wrongly signed.
//
// The offsets are those of IPMI 2.0, sections 13.6, 13.18, 13.20 and 13.21.
type verifyingConn struct {
	net.Conn
	*credential

	suite  types.CipherSuiteID // the BMC's choice, which may not be the one that was asked for
	sent   types.PayloadType   // the type of the last request
	rakp1  []byte
	k1, k2 []byte
}

const (
	rmcpHeader    = 4
	payloadOffset = 16
	protectedBits = 0xc0 // encrypted and authenticated
)

// Dial returns c itself, so that c can be given to the library as its UDP proxy.
func (c *verifyingConn) Dial(string, string) (net.Conn, error) { return c, nil }

// splitDatagram returns an IPMI 2.0 datagram's payload type, including protectedBits, and its payload. For any other
// datagram, such as one of IPMI 1.5, it returns PayloadTypeIPMI and no payload.
func splitDatagram(datagram []byte) (kind types.PayloadType, payload []byte) {
	if len(datagram) < payloadOffset || datagram[rmcpHeader] != byte(types.AuthTypeRMCPPlus) {
		return types.PayloadTypeIPMI, nil
	}
	end := payloadOffset + int(binary.LittleEndian.Uint16(datagram[payloadOffset-2:]))
	return types.PayloadType(datagram[rmcpHeader+1]), datagram[payloadOffset:min(end, len(datagram))]
}

func (c *verifyingConn) Write(datagram []byte) (int, error) {
	kind, payload := splitDatagram(datagram)
	c.sent = kind
	if kind == types.PayloadTypeRAKPMessage1 {
		c.rakp1 = slices.Clone(payload)
	}
	return c.Conn.Write(datagram)
}

func (c *verifyingConn) Read(buffer []byte) (int, error) {
	for {
		n, err := c.Conn.Read(buffer)
		if err != nil {
			return n, err
		}
		datagram := buffer[:n:n]
		valid := c.verifyReply(datagram)
		if !valid {
			continue
		}
		if c.sent == types.PayloadTypeRmcpOpenSessionRequest {
			return n, c.adoptSuite(datagram)
		}
		return n, nil
	}
}

// adoptSuite records the cipher suite in the BMC's Open Session response. It fails if the suite is not one of
// cipherSuites. That ends the login before the username, or anything derived from the password, is sent.
func (c *verifyingConn) adoptSuite(datagram []byte) error {
	_, payload := splitDatagram(datagram)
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
			c.suite = suite
			return nil
		}
	}
	return errors.New("the BMC chose a weak cipher suite")
}

// verifyReply reports whether a datagram is a well-formed reply to the last request. After the login, the reply must
// also be correctly signed. verifyReply derives the session's keys when it sees RAKP message 2.
func (c *verifyingConn) verifyReply(datagram []byte) (ok bool) {
	// Run the library's parser here first, where a panic can be recovered.
	defer func() { ok = recover() == nil && ok }()
	var message types.Rmcp
	if err := message.Unpack(datagram); err != nil {
		return false
	}
	authentication, integrity, _, _ := types.GetCipherSuiteAlgorithms(c.suite)
	kind, payload := splitDatagram(datagram)

	switch c.sent {
	case types.PayloadTypeRmcpOpenSessionRequest, types.PayloadTypeRAKPMessage1, types.PayloadTypeRAKPMessage3:
		if c.sent == types.PayloadTypeRAKPMessage1 && kind == types.PayloadTypeRAKPMessage2 && len(payload) >= 24 {
			_, c.k1, c.k2, _ = crypto.DeriveSessionKeys(authentication,
				c.rakp1[8:24], payload[8:24], c.rakp1[24], c.Username, crypto.PadPassword20([]byte(c.Password)))
		}
		return kind == c.sent+1 // the reply to this request, and not a late reply to the previous one
	case types.PayloadTypeIPMI:
		if c.rakp1 == nil { // the only request that is sent before the login, so its reply is not signed
			if message.Session15 != nil {
				payload = message.Session15.Payload
			}
			return kind == types.PayloadTypeIPMI && new(types.IPMIResponse).Unpack(payload) == nil
		}
	}

	size, _ := crypto.IntegrityAuthCodeLen(integrity)
	signed, signature := datagram[rmcpHeader:len(datagram)-size], datagram[len(datagram)-size:]
	want, err := crypto.SessionIntegrityAuthCode(integrity, signed, c.k1, "")
	if err != nil || c.k1 == nil || kind != protectedBits || !crypto.Equal(want, signature) {
		return false
	}
	plain, err := crypto.DecryptAESPayload(payload, c.k2)
	return err == nil && new(types.IPMIResponse).Unpack(plain) == nil
}

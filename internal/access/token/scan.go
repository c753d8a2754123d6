package token

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"slices"
)

// maxLayers is how many layers of Base64 are opened. A file within Ignition's data: URL within cloud-init's b64 has two.
const maxLayers = 3

// HashesIn returns the hashes of the secrets in a file, also of those in Base64 or percent-encoded, as in a data: URL.
// It takes linear time. It finds what somebody has pasted, and not what somebody has hidden, or compressed.
func HashesIn(file string) []Hash {
	found := map[Hash]bool{}
	scan([]byte(file), maxLayers, found)
	return slices.Collect(maps.Keys(found))
}

func scan(text []byte, layers int, found map[Hash]bool) {
	text = unescape(text)
	for _, secret := range exactSecret.FindAll(text, -1) {
		found[HashOf(string(secret))] = true
	}
	if layers == 0 {
		return
	}
	// Base64 may be wrapped and indented, so the words before it can look like its beginning. One of four offsets is right.
	letters := base64Letters(text)
	for offset := range min(4, len(letters)) {
		aligned := letters[offset:]
		aligned = append(slices.Clip(aligned), "AAA"[:-len(aligned)&3]...)
		decoded, _ := base64.RawStdEncoding.AppendDecode(nil, aligned) // it has only whole groups of valid letters
		scan(longTexts(decoded), layers-1, found)
	}
}

// unescape undoes percent-encoding, and takes the \n of a quoted string for the line break that it is.
func unescape(text []byte) []byte {
	plain := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := [1]byte{text[i]}
		switch rest := text[i+1:]; {
		case c[0] == '\\' && len(rest) > 0 && (rest[0] == 'n' || rest[0] == 'r'):
			c[0] = '\n'
			i++
		case c[0] == '%' && len(rest) >= 2:
			if _, err := hex.Decode(c[:], rest[:2]); err == nil {
				i += 2
			}
		}
		plain = append(plain, c[0])
	}
	return plain
}

// base64Letters leaves out all else, and turns the alphabet for URLs into the standard one.
func base64Letters(text []byte) []byte {
	letters := make([]byte, 0, len(text))
	for _, c := range text {
		switch {
		case c == '-':
			letters = append(letters, '+')
		case c == '_':
			letters = append(letters, '/')
		case 'A' <= c && c <= 'Z' || 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '+' || c == '/':
			letters = append(letters, c)
		}
	}
	return letters
}

// longTexts keeps the stretches of ASCII text that are long enough for a secret. Of a wrong decoding, next to nothing is left.
func longTexts(data []byte) (texts []byte) {
	const secretLength = len("muster_") + 26
	isBinary := func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\r' && r != '\t' }
	for text := range bytes.FieldsFuncSeq(data, isBinary) {
		if len(text) >= secretLength {
			texts = append(append(texts, text...), '\n')
		}
	}
	return texts
}

package bmc

import (
	"fmt"
	"strings"
	"testing"
)

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"redfish://BMC.example.com.":                                  "{https bmc.example.com 443 }",
		"redfish+http://[2001:db8::9]/redfish/v1/":                    "{http 2001:db8::9 80 }",
		"idrac-virtualmedia://b/redfish/v1/Systems/System.Embedded.1": "{https b 443 /redfish/v1/Systems/System.Embedded.1}",
		"redfish-virtualmedia+http://b:8000/redfish/v1/Systems/1":     "{http b 8000 /redfish/v1/Systems/1}",
		"ilo5-redfish+https://b":                                      "{https b 443 }",
		"idrac://b/wsman":                                             "{https b 443 }",
		"ipmi://b?privilegelevel=OPERATOR":                            "{ipmi b 623 }",
		"libvirt://b:6230":                                            "{ipmi b 6230 }",
		"192.0.2.9:6230":                                              "{ipmi 192.0.2.9 6230 }",
		"b":                                                           "must be redfish://",
		"b:443":                                                       "must be redfish://",
		"https://b":                                                   "must be redfish://",
		"ipmi+http://b":                                               "must be redfish://",
		"ipmi://b:70000":                                              "must be redfish://",
		"ipmi:192.0.2.9":                                              "{ipmi 192.0.2.9 623 }",
		"IPMI:b:6230":                                                 "{ipmi b 6230 }",
		"ipmi:[2001:db8::9]:6230":                                     "{ipmi 2001:db8::9 6230 }",
		"ipmi:6230":                                                   "{ipmi ipmi 6230 }",
		"redfish:b":                                                   "{https b 443 }",
		"redfish+http:b:8000/redfish/v1/Systems/1":                    "{http b 8000 /redfish/v1/Systems/1}",
		"libvirt://b:6230/?a=b":                                       "{ipmi b 6230 }",
		"ipmi://b?a=b&privilegelevel=USER":                            "{ipmi b 623 }",
		"redfish://b/redfish/v1/Systems/1?a=b":                        "{https b 443 /redfish/v1/Systems/1}",
		"ibmc+http://b":                                               "{http b 80 }",
		"ipmi:":                                                       "must be redfish://",
		"ipmi:70000":                                                  "must be redfish://",
		"redfish:443":                                                 "must be redfish://",
		"idrac:8443/redfish/v1":                                       "must be redfish://",
		"other:b":                                                     "must be redfish://",
		"ipmi:root:x@b":                                               "must not hold a user",
		"ipmi://b?password=x":                                         "must not hold a user",
		"libvirt://b/?a=b&%50wd=x":                                    "must not hold a user",
		"redfish://b?token=x":                                         "must not hold a user",
		"redfish://root:x@b":                                          "must not hold a user",
		"redfish://2001:db8::9":                                       "must",
	} {
		a, err := parseURL(WithScheme(url))
		got := fmt.Sprint(a)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

func TestAStarNeverMatchesAnotherDomain(t *testing.T) {
	var h hosts
	for _, entry := range []string{"*", "*.*", "192.0.2.*", "bmc.example.*", "bmc:443", "[a-z].example.com", ""} {
		accepted := h.add(entry)
		if accepted {
			t.Errorf("%q was accepted", entry)
		}
	}
	h.add("*.BMC.example.com")
	h.add("bmc-*")
	for host, want := range map[string]bool{
		"n1.bmc.example.com": true, "bmc-n1": true,
		"bmc.example.com": false, "a.b.bmc.example.com": false,
		"n1.bmc.example.com.example.org": false, "bmc-n1.example.org": false,
	} {
		if h.matchesName(host) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}

func TestPasswordsAreReadAsTyped(t *testing.T) {
	for setting, want := range map[string]string{
		"password: 0123": "0123", "password: no": "no", "password: '!a #b'": "!a #b",
		"passwordFile: " + writeFile(t, "\ufeff a b \r\n"): " a b ",
	} {
		all, err := readCredentials(writeFile(t, "c:\n  username: u\n  hosts: [b]\n  "+setting))
		must(t, err)
		if all["c"].Password != want {
			t.Errorf("%s: got %q", setting, all["c"].Password)
		}
	}
}

func TestErrorsInTheFileNameTheKeyAndNoPassword(t *testing.T) {
	const rest = "username: u, hosts: [b]"
	for file, want := range map[string]string{
		"- a":                                                  "must map names",
		"c: hunter2":                                           "c: line 1 must be keys",
		"c: {username: u, password: hunter2}":                  "c.hosts: is required",
		"c: {" + rest + "}":                                    "c.password: give either",
		"c: {" + rest + ", pasword: hunter2}":                  `did you mean "password"`,
		"c: {" + rest + ", password: *hunter2}":                "put it in quotes",
		"c: {" + rest + ", password: !hunter2 x}":              "put the value in quotes",
		"c: {" + rest + ", password: a,hunter2}":               "put that in quotes",
		"c: {" + rest + ", passwordFile: hunter2}":             "c.passwordFile: cannot be read",
		"c: {" + rest + ", password: x, fingerprints: [abcd]}": "c.fingerprints[0]",
		"c: {" + trusting + ", caFile: file}":                  "c.insecureSkipVerify",
		"c: {" + loopback + "}\nc: {" + loopback + "}":         "line 2: a name must be unique",
	} {
		_, err := readCredentials(writeFile(t, file))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s:\n got %v\nwant %s", file, err, want)
		}
	}
}

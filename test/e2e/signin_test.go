package e2e

import (
	"bufio"
	"context"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/oauth2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/text/atomicfile"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A company has two replicas and a real OpenID provider. The public URL is that of world.daemon.
type company struct {
	*world
	other    *rig.Daemon
	provider *rig.Provider
}

func newCompany(t *testing.T) *company {
	c := &company{world: bare(t)}
	etcd, err := c.rig.StartEtcd(t.Context(), 1, "--unsafe-no-fsync")
	must(t, err)
	c.daemon, c.other = c.rig.NewDaemon(), c.rig.NewDaemon()
	c.provider, err = c.rig.StartProvider(t.Context(), c.daemon.URL())
	must(t, err)
	for _, d := range []*rig.Daemon{c.daemon, c.other} {
		d.Args = []string{"--etcd", etcd[0].URL, "--oidc", c.provider.OIDCFile}
		must(t, d.Start(t.Context()))
	}
	return c
}

func (w *world) dial(d *rig.Daemon, secret string) *client.Client {
	c, err := client.New(client.Config{Servers: []string{d.GRPCAddr}, CAFile: d.CAFile(), Token: secret})
	must(w, err)
	w.Cleanup(func() { c.Close() })
	return c
}

// login returns a new session of a person in the group ops.
func (c *company) login(name string) *musterv1.Session {
	c.Helper()
	must(c, c.provider.SetGroups(c.Context(), name, "ops"))
	verifier := oauth2.GenerateVerifier()
	code, err := c.provider.LoginCode(c.Context(), c.daemon, oauth2.S256ChallengeFromVerifier(verifier), name)
	must(c, err)
	stranger := c.dial(c.other, "")
	_, err = stranger.Login(c.Context(), &musterv1.LoginRequest{Code: code, Verifier: oauth2.GenerateVerifier()})
	c.expectRefusal(err, codes.InvalidArgument, "for another muster login")
	session, err := stranger.Login(c.Context(), &musterv1.LoginRequest{Code: code, Verifier: verifier})
	must(c, err)
	_, err = stranger.Login(c.Context(), &musterv1.LoginRequest{Code: code, Verifier: verifier})
	c.expectRefusal(err, codes.InvalidArgument, "used")
	return session
}

func (w *world) expectRefusal(err error, code codes.Code, text string) {
	w.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), text) {
		w.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func (w *world) expectText(got string, wanted ...string) {
	w.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			w.Errorf("%q is not in:\n%s", want, got)
		}
	}
}

// watchUntilEnd opens a watch, and returns a function that waits for its end.
func (w *world) watchUntilEnd(c *client.Client) func() error {
	watch, err := c.WatchInstances(w.Context(), new(musterv1.WatchInstancesRequest))
	must(w, err)
	_, err = watch.Recv()
	must(w, err)
	return func() (err error) {
		for err == nil {
			_, err = watch.Recv()
		}
		return err
	}
}

func whoIs(ctx context.Context, c *client.Client) (string, error) {
	caller, err := c.GetCaller(ctx, new(musterv1.GetCallerRequest))
	return caller.GetName() + " " + strings.Join(caller.GetGrants(), ","), err
}

func TestSingleSignOn(t *testing.T) {
	t.Parallel()
	shared := newCompany(t)
	step := func(promise string, test func(c *company)) {
		shared.subtest(promise, func(w *world) { test(&company{w, shared.other, shared.provider}) })
	}

	step("a sign-in ends on another replica than it began on, and cannot be replayed", func(c *company) {
		browser := c.provider.Browser(c.daemon)
		var callback *http.Request
		var cookies []*http.Cookie
		browser.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
			if strings.HasSuffix(next.URL.Path, "/callback") {
				callback, cookies = next, browser.Jar.Cookies(next.URL)
			}
			return nil
		}
		page, err := c.provider.SignIn(c.Context(), browser, c.other.URL()+"/ui/sso/corp?next="+url.QueryEscape("//example.com/"), "alice")
		must(c, err)
		c.expectText(page, "Overview", "corp:alice@example.com")

		thief := c.provider.Browser(c.daemon)
		page, err = c.provider.SignIn(c.Context(), thief, callback.URL.String(), "")
		must(c, err)
		c.expectText(page, "began in another browser")
		thief.Jar.SetCookies(callback.URL, cookies)
		page, err = c.provider.SignIn(c.Context(), thief, callback.URL.String(), "")
		must(c, err)
		c.expectText(page, "has been used or has expired")
	})

	step("no rule means no access", func(c *company) {
		page, err := c.provider.SignIn(c.Context(), c.provider.Browser(c.daemon), c.daemon.URL()+"/ui/sso/corp", "bob")
		must(c, err)
		c.expectText(page, "You are not signed in", "no rule gives corp:bob@example.com access")
	})

	step("the CLI signs in without a browser", func(c *company) {
		program, err := rig.Build("cmd/muster")
		must(c, err)
		home := c.TempDir()
		muster := func(args ...string) *exec.Cmd {
			cmd := exec.CommandContext(c.Context(), program, args...)
			cmd.Env = []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "SSH_CONNECTION=yes", "GORACE=atexit_sleep_ms=0"}
			return cmd
		}
		say := func(args ...string) string {
			out, _ := muster(args...).CombinedOutput()
			return string(out)
		}
		login := muster("login", "--server", c.other.GRPCAddr, "--ca-file", c.other.CAFile())
		keyboard, err := login.StdinPipe()
		must(c, err)
		screen, err := login.StderrPipe()
		must(c, err)
		must(c, login.Start())
		var challenge string
		for lines := bufio.NewScanner(screen); challenge == "" && lines.Scan(); {
			_, challenge, _ = strings.Cut(lines.Text(), c.daemon.URL()+"/ui/sign-in?challenge=")
		}
		code, err := c.provider.LoginCode(c.Context(), c.daemon, challenge, "alice")
		must(c, err)
		_, err = keyboard.Write([]byte(code + "\n"))
		must(c, err)
		must(c, login.Wait())

		info, err := os.Stat(filepath.Join(home, "muster", "logins.json"))
		if runtime.GOOS == "linux" && (err != nil || info.Mode().Perm() != 0o600) {
			c.Errorf("the session's file is %v: %v", info, err)
		}
		server := "--server=" + c.other.GRPCAddr
		c.expectText(say("whoami", server), "corp:alice@example.com", "operator:gpu, viewer", "session ")
		if _, err := os.Stat("/var/lib/muster"); os.IsNotExist(err) { // this machine has no daemon of its own
			c.expectText(say("whoami"), "corp:alice@example.com", c.other.GRPCAddr)
		}
		c.expectText(say("add", "p1", "--cluster", "prod", server), "keeps records in the cluster gpu")
		c.expectText(say("add", "g1", "--cluster", "gpu", server), "g1")
		c.expectText(c.run("history", "g1"), "corp:alice@example.com")
		c.expectText(say("console", server), c.daemon.URL()+"/ui/sign-in#")
		c.expectText(say("whoami", server, "--ca-file", c.other.CAFile(), "--token-file", c.daemon.TokenFile()), "admin")
		c.expectText(say("whoami", "--server", c.daemon.GRPCAddr, "--ca-file", c.daemon.CAFile()), "a token is required")
		c.expectText(say("logout", server), "Signed out")
		if list := c.run("session", "list"); strings.Contains(list, " cli ") {
			c.Errorf("the session is still there:\n%s", list)
		}
	})

	step("revoking ends a person's sessions and streams on every replica", func(c *company) {
		first, second, colleague := c.login("carol"), c.login("carol"), c.login("dave")
		c.expectText(first.Address, "127.0.0.1")
		ended := c.watchUntilEnd(c.dial(c.other, first.Secret))
		c.run("session", "revoke", first.Id)
		c.expectRefusal(ended(), codes.Unauthenticated, "revoked")
		_, err := whoIs(c.Context(), c.dial(c.other, second.Secret))
		must(c, err)
		c.run("session", "revoke", "corp:carol@example.com")
		_, err = whoIs(c.Context(), c.dial(c.other, second.Secret))
		c.expectRefusal(err, codes.Unauthenticated, "run muster login")
		_, err = whoIs(c.Context(), c.dial(c.other, colleague.Secret))
		must(c, err)
		c.await(func() error {
			named := strings.Contains(c.other.Log(), `address=127.0.0.1 credential="session `+second.Id+`" error=`)
			return unless(named, "the log does not name the revoked session")
		})
		if now := c.run("access"); strings.Contains(now, "carol") || !strings.Contains(now, "corp:dave@example.com") {
			c.Errorf("these have access:\n%s", now)
		}
		c.expectText(c.run("access", "--since", "1h", "-o", "csv"), ",corp:carol@example.com,127.0.0.1,admin\n")

		seen, err := c.dial(c.other, colleague.Secret).ListChanges(c.Context(), new(musterv1.ListChangesRequest))
		must(c, err)
		if strings.Contains(seen.String(), "carol") {
			c.Errorf("a viewer sees who has signed in: %v", seen)
		}

		admin := c.connect(c.daemon)
		var logged []string
		changes, err := admin.ListChanges(c.Context(), new(musterv1.ListChangesRequest))
		must(c, err)
		for _, change := range changes.Changes {
			whole, err := admin.GetChange(c.Context(), &musterv1.GetChangeRequest{Ref: change.Id})
			must(c, err)
			for _, item := range whole.Items {
				if item.Id == first.Id {
					logged = append(logged, change.Actor+" "+item.Action)
				}
			}
		}
		c.expectText(strings.Join(logged, "; "), "admin revoked; corp:carol@example.com created")
		c.expectText(c.run("access", "--since", "1h"), "corp:carol@example.com", "operator:gpu")
	})

	step("a session follows its person's groups, through a change of keys", func(c *company) {
		erin := c.dial(c.other, c.login("erin").Secret)
		ended := c.watchUntilEnd(erin)
		must(c, c.provider.ReplaceKey(c.Context()))
		must(c, c.provider.SetGroups(c.Context(), "erin", "staff"))
		c.expectRefusal(ended(), codes.Unavailable, "grants of corp:erin@example.com have changed")
		who, err := whoIs(c.Context(), erin)
		must(c, err)
		c.expectText(who, "corp:erin@example.com viewer")

		ended = c.watchUntilEnd(erin)
		must(c, c.provider.SetGroups(c.Context(), "erin", "alumni"))
		c.expectRefusal(ended(), codes.Unauthenticated, "the session has ended")
		_, err = erin.GetVersion(c.Context(), new(musterv1.GetVersionRequest))
		c.expectRefusal(err, codes.Unauthenticated, "the session has ended")
		c.await(func() error {
			named := strings.Contains(c.other.Log(), "method=GetVersion protocol=grpc caller=corp:erin@example.com code=Unauthenticated")
			return unless(named, "the log does not name the leaver")
		})
	})

	step("a pipeline's first call after a change of keys works", func(c *company) {
		for _, name := range []string{"before", "after"} {
			jwt, err := c.provider.PipelineJWT(c.Context())
			must(c, err)
			c.run("add", name, "--token", jwt)
			c.expectText(c.run("history", name), "ci:pipeline")
			for _, misplaced := range [][]string{{"retire", jwt}, {"set", name, "--zone", jwt}} {
				said, err := c.muster("", misplaced...)
				if err == nil || strings.Contains(said+c.daemon.Log(), strings.Split(jwt, ".")[1][:8]) {
					c.Errorf("a misplaced JWT is taken, or shows in the log or in: %s", said)
				}
			}
			must(c, c.provider.ReplaceKey(c.Context()))
		}
	})

	step("a backup has no session", func(c *company) {
		c.login("frank")
		c.run("backup", "sessions.backup")
		restored := c.rig.NewDaemon("--oidc", c.provider.OIDCFile)
		_, _, err := restored.CLI(c.Context(), "", "restore", "sessions.backup")
		must(c, err)
		must(c, restored.Start(c.Context()))
		_, said, err := restored.CLI(c.Context(), "", "session", "list", "--token-file", c.daemon.TokenFile())
		must(c, err)
		c.expectText(said, "Nobody is signed in")
	})

	step("tokens and sessions work while the provider hangs, until a rule changes", func(c *company) {
		grace := c.dial(c.daemon, c.login("grace").Secret)
		c.provider.Signal(syscall.SIGSTOP)
		must(c, c.other.Stop())
		must(c, c.other.Start(c.Context()))
		c.expectText(c.run("whoami", "--server", c.other.GRPCAddr, "--ca-file", c.other.CAFile(), "--token-file", c.daemon.TokenFile()), "admin")
		ended := c.watchUntilEnd(grace)

		c.provider.Kill()
		page, err := c.provider.SignIn(c.Context(), c.provider.Browser(c.daemon), c.other.URL()+"/ui/sso/corp", "alice")
		must(c, err)
		c.expectText(page, "the issuer corp is down")
		_, err = whoIs(c.Context(), grace)
		must(c, err)

		rules, err := os.ReadFile(c.provider.OIDCFile)
		must(c, err)
		must(c, atomicfile.Write(c.provider.OIDCFile, []byte(strings.Replace(string(rules), "operator:gpu", "editor:gpu", 1)), 0o600))
		c.expectRefusal(ended(), codes.Unauthenticated, "a rule that admitted corp:grace@example.com has changed")
	})
}

// serviceAccountToken returns a token for the audience muster, as a kubelet projects it.
func (w *world) serviceAccountToken(name string) string {
	accounts := w.cluster.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
	_, _ = accounts.Create(w.Context(), &v1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}) // it may exist
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"muster"}}}
	answer, err := accounts.CreateToken(w.Context(), name, request, metav1.CreateOptions{})
	must(w, err)
	return answer.Status.Token
}

func TestAShimNeedsOnlyItsOwnClustersServiceAccountToken(t *testing.T) {
	foreign := withCluster(t, oldestRelease).serviceAccountToken("shim")
	w := withCluster(t, currentRelease)
	keys, err := w.cluster.CoreV1().RESTClient().Get().AbsPath("/openid/v1/jwks").DoRaw(t.Context())
	must(t, err)
	w.writeFile("prod.jwks", string(keys))
	w.writeFile("oidc.yaml", `issuers:
  - name: prod
    url: https://kubernetes.default.svc
    audience: muster
    keysFile: prod.jwks
    rules:
      - {subject: "system:serviceaccount:default:shim", grants: ["ccm:prod"], scale: true}
`)
	must(t, w.daemon.Stop())
	w.daemon.Args = []string{"--oidc", "oidc.yaml"}
	must(t, w.daemon.Start(t.Context()))
	w.register(`{"name": "n1", "cluster": "prod", "addresses": [{"address": "192.0.2.1"}]}`)

	_, err = whoIs(t.Context(), w.dial(w.daemon, w.serviceAccountToken("other")))
	w.expectRefusal(err, codes.Unauthenticated, "no rule gives prod:system:serviceaccount:default:other access")

	projected := filepath.Join(w.rig.Dir, "token")
	must(t, atomicfile.Write(projected, []byte(foreign), 0o600))
	node := w.join("n1")
	config := "servers: [" + w.daemon.GRPCAddr + "]\ncaFile: " + w.daemon.CAFile() + "\ncluster: prod\ntokenFile: " + projected + "\n"
	shim, err := w.rig.StartShim(w.cluster.Kubeconfig, config, "--leader-elect=false")
	must(t, err)
	must(t, shim.Await(t.Context(), func() error {
		return unless(strings.Contains(shim.Log(), "it is from another cluster"), "the shim was never refused")
	}))
	w.untouched(node)

	own := w.serviceAccountToken("shim")
	must(t, atomicfile.Write(projected, []byte(own), 0o600))
	w.awaitInitialised("n1")
	w.expectText(w.run("whoami", "--token", own, "-o", "yaml"), "prod:system:serviceaccount:default:shim", "ccm:prod", "scale: true")
}

func TestTheChartMountsTheServiceAccountTokenAndTheIssuers(t *testing.T) {
	t.Parallel()
	w := bare(t)
	pod := w.renderPod("serviceAccountTokenAudience: muster")
	w.expectText(pod.String(), "Audience:muster,", "Name:muster-token,ReadOnly:true,MountPath:/var/run/secrets/muster,")
	pod = w.renderPod("daemon: {enabled: true, nodeName: a, oidcSecret: issuers}")
	w.expectText(pod.String(), "--oidc=/etc/muster/oidc/oidc.yaml", "MountPath:/etc/muster/oidc,", "SecretName:issuers,")
}

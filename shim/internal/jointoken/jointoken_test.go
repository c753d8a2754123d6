package jointoken

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	clienttesting "k8s.io/client-go/testing"

	"github.com/muster-ccm/muster/internal/cloudconfig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

// A site is a daemon, and the Secrets of a cluster. The fake API server makes one call at a time.
type site struct {
	musterv1.InstallServiceClient
	t       *testing.T
	env     controllertest.Env
	list    []*installation
	given   map[string]string // by installation
	secrets map[string]*v1.Secret
	// Every write fails from the failFrom-th on, if that is set. With isAnswerLost, the first of them happens all the same.
	writes, failFrom int
	isAnswerLost     bool
}

var errDown = errors.New("down")

func newSite(t *testing.T, installations int) *site {
	s := &site{t: t, env: controllertest.NewEnv(t), given: map[string]string{}, secrets: map[string]*v1.Secret{}}
	s.env.Daemon.InstallServiceClient = s
	for i := range installations {
		name := fmt.Sprint("n", i)
		s.list = append(s.list, &installation{Id: name, InstanceName: name, ExpireTime: timestamppb.New(time.Now().Add(time.Hour))})
	}
	ca := &v1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespacePublic, Name: "kube-root-ca.crt"},
		Data:       map[string]string{"ca.crt": readFile(t, "root.crt")},
	}
	must(t, s.env.API.Tracker().Add(ca))

	s.env.API.PrependReactor("create", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		secret := action.(clienttesting.CreateAction).GetObject().(*v1.Secret)
		secret.UID = uuid.NewUUID()
		return true, secret, s.write(func() { s.secrets[secret.Name] = secret })
	})
	s.env.API.PrependReactor("delete", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		call := action.(clienttesting.DeleteAction)
		secret, only := s.secrets[call.GetName()], call.GetDeleteOptions().Preconditions
		if secret != nil && only != nil && *only.UID != secret.UID {
			return true, nil, apierrors.NewConflict(v1.Resource("secrets"), secret.Name, errors.New("another UID"))
		}
		return true, nil, s.write(func() { delete(s.secrets, call.GetName()) })
	})
	s.env.API.PrependReactor("patch", "configmaps", func(action clienttesting.Action) (_ bool, saved runtime.Object, err error) {
		failure := s.write(func() { _, saved, err = clienttesting.ObjectReaction(s.env.API.Tracker())(action) })
		return true, saved, errors.Join(err, failure)
	})
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, name string) string {
	content, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return string(content)
}

func (s *site) write(do func()) error {
	s.writes++
	fails := s.failFrom > 0 && s.writes >= s.failFrom
	if !fails || s.isAnswerLost && s.writes == s.failFrom {
		do()
	}
	if fails {
		return errDown
	}
	return nil
}

func (s *site) GiveJoinTokens(
	_ context.Context, req *musterv1.GiveJoinTokensRequest, _ ...grpc.CallOption,
) (*musterv1.GiveJoinTokensResponse, error) {
	if len(req.Tokens) > 500 {
		return nil, errors.New("too many tokens")
	}
	return nil, s.write(func() {
		for _, t := range req.Tokens {
			s.given[t.InstallationId] = t.Token
		}
	})
}

func (s *site) newLeader() *Controller {
	return New(s.env.Env, cloudconfig.JoinTokens{Distribution: cloudconfig.K3s, Endpoint: "cp.example.com:6443"})
}

func (s *site) sync(c *Controller) error {
	for _, in := range s.list {
		in.HasToken = s.given[in.Id] != ""
	}
	return c.sync(s.t.Context(), s.list)
}

// hasOneTokenEach checks that the cluster has the token that each installation was given, and no other.
func (s *site) hasOneTokenEach() {
	s.t.Helper()
	for _, in := range s.list {
		id, secret, _ := strings.Cut(s.given[in.Id], ".")
		if got := s.secrets[secretPrefix+id]; got == nil || string(got.Data["token-secret"]) != secret {
			s.t.Fatalf("%s has the token %q, whose Secret is %v", in.Id, s.given[in.Id], got)
		}
	}
	if len(s.secrets) != len(s.list) {
		s.t.Fatalf("%d installations have %d Secrets", len(s.list), len(s.secrets))
	}
}

func TestAFailureAtAnyWriteLeavesNoOrphanAndChangesNoGivenToken(t *testing.T) {
	for _, c := range []struct{ isAnswerLost, isRestarted bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		for failFrom := 1; ; failFrom++ {
			s := newSite(t, 3)
			all, leader := s.list, s.newLeader()
			s.list = all[:1]
			must(t, s.sync(leader))

			s.list, s.writes, s.failFrom, s.isAnswerLost = all[1:], 0, failFrom, c.isAnswerLost
			if s.sync(leader) == nil {
				s.hasOneTokenEach()
				break
			}
			before := maps.Clone(s.given)
			s.failFrom = 0
			if c.isRestarted {
				leader = s.newLeader()
			}
			must(t, s.sync(leader))
			s.hasOneTokenEach()
			for id, token := range before {
				if s.given[id] != token {
					t.Errorf("%+v from write %d: %s had a token, and got another", c, failFrom, id)
				}
			}
		}
	}
}

func TestTwoThousandTokensAreMadeAndDeletedInOneSyncEach(t *testing.T) {
	s := newSite(t, 2000)
	must(t, s.sync(s.newLeader()))
	s.hasOneTokenEach()
	s.list = nil
	must(t, s.sync(s.newLeader()))
	s.hasOneTokenEach()
}

func TestAnInstallationThatComesBackGetsATokenThatWorks(t *testing.T) {
	s := newSite(t, 1)
	all, leader := s.list, s.newLeader()
	for _, s.list = range [][]*installation{all, nil, all} {
		must(t, s.sync(leader))
		s.hasOneTokenEach()
	}
}

func TestAnotherSecretIsLeftAloneAndStopsNoOtherToken(t *testing.T) {
	s := newSite(t, 3)
	var theirs []string
	s.env.API.PrependReactor("create", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if theirs != nil {
			return false, nil, nil
		}
		name := action.(clienttesting.CreateAction).GetObject().(*v1.Secret).Name
		theirs, s.secrets[name] = []string{name}, new(v1.Secret)
		return true, nil, apierrors.NewAlreadyExists(v1.Resource("secrets"), name)
	})
	leader := s.newLeader()
	if err := s.sync(leader); err == nil || len(s.given) != 2 {
		t.Fatalf("with one id taken, %d of 3 tokens were given: %v", len(s.given), err)
	}
	must(t, s.sync(leader))

	replaced := secretPrefix + s.given["n0"][:6]
	theirs, s.secrets[replaced] = append(theirs, replaced), new(v1.Secret)
	s.list = nil
	must(t, s.sync(s.newLeader()))
	slices.Sort(theirs)
	if left := slices.Sorted(maps.Keys(s.secrets)); !slices.Equal(left, theirs) {
		t.Errorf("the Secrets are %v, want %v", left, theirs)
	}
}

func TestMissingRightsMakeOneEventForAllTokens(t *testing.T) {
	s := newSite(t, 3)
	s.env.API.PrependReactor("create", "secrets", func(action clienttesting.Action) (bool, runtime.Object, error) {
		name := action.(clienttesting.CreateAction).GetObject().(*v1.Secret).Name
		return true, nil, apierrors.NewForbidden(v1.Resource("secrets"), name, errors.New("no right"))
	})
	leader := s.newLeader()
	defer leader.queue.ShutDown()
	leader.list.Store(&musterv1.WatchJoinTokensResponse{Installations: s.list})
	for range 2 {
		if leader.syncAndReport(t.Context(), queueKey) == nil {
			t.Fatal("the sync will not be repeated")
		}
	}
	events, err := s.env.API.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	if err != nil || len(events.Items) != 1 || !strings.Contains(events.Items[0].Message, "no right") || len(s.given) != 0 {
		t.Errorf("the Events are %v, and the tokens %v: %v", events, s.given, err)
	}
}

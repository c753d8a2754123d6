package daemon

import (
	"bytes"
	"context"
	"errors"
	"log/slog"

	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/api/apijson"
	"github.com/muster-ccm/muster/internal/importer"
	"github.com/muster-ccm/muster/internal/text/bounded"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// seedTokensLimit has room for the 10,000 tokens that a daemon holds at most.
var seedTokensLimit = bounded.Limit{Bytes: 4 << 20, Advice: "check that it is the right file"}

func readSeedTokens(path string) ([]*musterv1.Token, error) {
	if path == "" {
		return nil, nil
	}
	data, err := seedTokensLimit.ReadFile(path)
	if err == nil {
		data, err = yaml.YAMLToJSONStrict(data)
	}
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(data, []byte("{")) {
		return nil, errors.New("must be like {tokens: [{name: ccm, role: ccm, secret: muster_…}]}")
	}
	file := new(musterv1.ListTokensResponse)
	err = apijson.Unmarshal(data, file)
	return file.Tokens, err
}

func readSeedInventory(ctx context.Context, path string, log *slog.Logger) ([]*musterv1.ImportRow, error) {
	if path == "" {
		return nil, nil
	}
	data, err := importer.FileLimit.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := importer.Read(ctx, data, importer.Options{Path: path})
	if err != nil {
		return nil, err
	}
	log.Info("read the seed", "file", path, "as", file.Report)
	return file.Rows, nil
}

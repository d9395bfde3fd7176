package verify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/botgate/botgate/webbotauth"
)

// KnowSigner has keys fetched for a signer that a rule names, even without
// DiscoverAny. Call it before the first request.
func (v *Verifier) KnowSigner(signer string) { v.keys.named[signer] = true }

// SignerStatus describes the keys of a known signer.
type SignerStatus struct {
	Signer string `json:"signer"`
	// Source is the URL of its directory, or its key file.
	Source string `json:"source"`
	// Keys is how many usable keys are known.
	Keys int `json:"keys"`
	// AgeSeconds is the time since the last good fetch, and 0 for a file or if there was none.
	AgeSeconds int64 `json:"age_seconds"`
	// Off means that the keys are not fetched, because of Config.Offline.
	Off bool `json:"off,omitempty"`
	// Error is that of the last fetch. It is empty if Off is set.
	Error string `json:"error,omitempty"`
}

// Signers describes the key files, and the directories of the known signers that
// have signed a request, in order of signer. It does not use the network.
func (v *Verifier) Signers() []SignerStatus { return v.describeSigners(v.keys.fetched()) }

// CheckSigners fetches the keys of every known signer, and describes them in
// order of signer. It takes at most five seconds.
func (v *Verifier) CheckSigners(ctx context.Context) []SignerStatus {
	signers := maps.Clone(v.keys.named)
	for _, bot := range v.config.Catalogue.Bots() {
		for _, signer := range bot.Signers {
			signers[signer] = true
		}
	}
	var agents []webbotauth.Agent
	for signer := range signers {
		agent, err := webbotauth.ParseAgent(signer)
		if err == nil && v.keys.files[signer] == nil {
			agents = append(agents, agent)
		}
	}

	results := make([]webbotauth.DirectoryStatus, len(agents))
	var fetches sync.WaitGroup
	for i, agent := range agents {
		fetches.Go(func() { results[i] = v.keys.directories.Check(ctx, agent) })
	}
	fetches.Wait()
	return v.describeSigners(results)
}

// describeSigners describes the given directories, and every key file.
func (v *Verifier) describeSigners(directories []webbotauth.DirectoryStatus) []SignerStatus {
	all := make([]SignerStatus, 0, len(directories)+len(v.keys.files))
	for signer, file := range v.keys.files {
		all = append(all, SignerStatus{Signer: signer, Source: file.watcher.Path, Keys: len(*file.keys.Load())})
	}
	for _, directory := range directories {
		status := SignerStatus{
			Signer: directory.Agent.Signer,
			Source: directory.Agent.URL,
			Keys:   directory.Keys,
			Off:    errors.Is(directory.Err, webbotauth.ErrOffline),
		}
		if !directory.Fetched.IsZero() {
			status.AgeSeconds = int64(time.Since(directory.Fetched).Seconds()) // directories keep the real time
		}
		if directory.Err != nil && !status.Off {
			status.Error = directory.Err.Error()
		}
		all = append(all, status)
	}
	slices.SortFunc(all, func(a, b SignerStatus) int { return cmp.Compare(a.Signer, b.Signer) })
	return all
}

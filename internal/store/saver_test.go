package store

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

// These tests run in synctest bubbles. There a sleep only moves a fake clock,
// and a goroutine that is left behind fails the test.

// plugin is one configuration's connection to a storage. It ignores contexts.
type plugin struct {
	files                 *sync.Map
	readsHang, writesHang chan struct{} // until closed, unless nil
	closed                atomic.Bool
	calls                 atomic.Int64
}

func newPlugin() *plugin { return &plugin{files: new(sync.Map)} }

// reopened returns another connection to the same files.
func (p *plugin) reopened() *plugin { return &plugin{files: p.files} }

func (p *plugin) enter(hang chan struct{}) error {
	p.calls.Add(1)
	if hang != nil {
		<-hang
	}
	if p.closed.Load() {
		return errors.New("the plugin is closed")
	}
	return nil
}

func (p *plugin) Load(_ context.Context, key string) ([]byte, error) {
	if err := p.enter(p.readsHang); err != nil {
		return nil, err
	}
	if value, ok := p.files.Load(key); ok {
		return value.([]byte), nil
	}
	return nil, fs.ErrNotExist
}

func (p *plugin) Store(_ context.Context, key string, value []byte) error {
	if err := p.enter(p.writesHang); err != nil {
		return err
	}
	p.files.Store(key, value)
	return nil
}

func (p *plugin) Delete(_ context.Context, key string) error {
	p.files.Delete(key)
	return nil
}

// savedBrakes returns whom a process that started now would brake.
func (p *plugin) savedBrakes() string { return p.brakesOf("") }

func (p *plugin) brakesOf(node string) (who string) {
	m := NewMemory()
	files := new(sync.Map)
	p.files.Range(func(key, value any) bool {
		files.Store(key, value)
		return true
	})
	m.StartSaver(SaverConfig{Storage: &plugin{files: files}, Node: node}).Stop()
	for _, brake := range *m.Brakes() {
		who += brake.Who + ";"
	}
	return who
}

func brake(m *Memory, who string) {
	m.SetBrake(time.Now(), Brake{Who: who, Until: time.Now().Add(time.Hour)})
}

func TestReleasedStateFileOpensWholeAndIsWrittenBackTheSame(t *testing.T) {
	var clock testkit.Clock
	storage := testkit.Storage(t.TempDir())
	released := testkit.Read(t, filepath.Join(testkit.Root(), "testdata/formats/state-v1.json"))
	testkit.Must(t, storage.Store(t.Context(), handoverKey, released))

	m := NewMemory()
	m.StartSaver(SaverConfig{Storage: storage, Now: clock.Now}).Stop()
	testkit.Equal(t, "has refusals", m.HasRefusals(), true)
	testkit.Equal(t, "brake", (*m.Brakes())[0].Who, "search")
	testkit.Equal(t, "slowed for", m.Slowed(clock.Now())[0].Length(), time.Hour)
	written, err := storage.Load(t.Context(), handoverKey)
	testkit.Must(t, err)
	testkit.Equal(t, "document", string(written), strings.Join(strings.Fields(string(released)), ""))
}

func TestChangesAreSavedUnaskedAndOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, storage := NewMemory(), newPlugin()
		saver := m.StartSaver(SaverConfig{Storage: storage})
		defer saver.Stop()
		brake(m, "ai")
		time.Sleep(2 * time.Second)
		testkit.Equal(t, "saved", storage.savedBrakes(), "ai;")
		calls := storage.calls.Load()
		time.Sleep(time.Minute)
		testkit.Equal(t, "further reads and writes", storage.calls.Load()-calls, 0)
	})
}

func TestReadThatHangsHoldsUpNothingAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		storage, earlier := newPlugin(), NewMemory()
		brake(earlier, "seo")
		earlier.StartSaver(SaverConfig{Storage: storage}).Stop()

		storage.readsHang = make(chan struct{})
		m, began := NewMemory(), time.Now()
		config := SaverConfig{Storage: storage, Log: log.Logger()}
		old := m.StartSaver(config)
		brake(m, "ai")
		testkit.Fails(t, old.Save(), "a restart would forget", "does not answer")
		testkit.Equal(t, "the start and the brake took", time.Since(began), time.Second)
		testkit.Equal(t, "warnings", log.Count("does not answer"), 1)

		next := m.StartSaver(config)
		defer next.Stop()
		old.Stop()
		testkit.Equal(t, "with a reload, they took", time.Since(began), 2*time.Second)
		time.Sleep(time.Minute)
		testkit.Equal(t, "the unread document", storage.savedBrakes(), "seo;")

		close(storage.readsHang)
		time.Sleep(2 * time.Second)
		testkit.Equal(t, "once storage answers", storage.savedBrakes(), "ai;seo;")
	})
}

func TestWriteThatHangsHoldsUpAStopForASecondWithAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		m, storage := NewMemory(), newPlugin()
		storage.writesHang = make(chan struct{})
		defer close(storage.writesHang)
		saver := m.StartSaver(SaverConfig{Storage: storage, Log: log.Logger()})
		brake(m, "ai")
		began := time.Now()
		saver.Stop()
		testkit.Equal(t, "the stop took", time.Since(began), time.Second)
		testkit.Equal(t, "warnings", log.Count("does not answer"), 1)
	})
}

func TestLateWriteOfAnEndedConfigurationIsRepaired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		m, storage := NewMemory(), newPlugin()
		storage.writesHang = make(chan struct{})
		old := m.StartSaver(SaverConfig{Storage: storage, Log: log.Logger()})
		brake(m, "ai")
		time.Sleep(time.Minute)
		testkit.Equal(t, "warnings that nobody asked for", log.Count("does not answer"), 1)

		next := m.StartSaver(SaverConfig{Storage: storage.reopened()})
		defer next.Stop()
		old.Stop()
		brake(m, "seo")
		testkit.Must(t, next.Save())
		calls := storage.calls.Load()
		close(storage.writesHang)
		synctest.Wait()
		testkit.Equal(t, "after the late write", storage.savedBrakes(), "ai;")
		time.Sleep(2 * time.Second)
		testkit.Equal(t, "a moment later", storage.savedBrakes(), "ai;seo;")
		testkit.Equal(t, "further calls by the old configuration", storage.calls.Load()-calls, 0)
	})
}

func TestNextConfigurationSavesWhatAClosedPluginCouldNot(t *testing.T) {
	for name, overlap := range map[string]bool{"it has started": true, "it starts later": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log testkit.Log
				m, storage := NewMemory(), newPlugin()
				old := m.StartSaver(SaverConfig{Storage: storage, Log: log.Logger()})
				brake(m, "ai")
				storage.closed.Store(true)
				if !overlap {
					old.Stop()
				}
				next := m.StartSaver(SaverConfig{Storage: storage.reopened()})
				old.Stop()
				next.Stop()
				testkit.Equal(t, "saved", storage.savedBrakes(), "ai;")
				testkit.Equal(t, "warned", log.Count("plugin is closed") > 0, !overlap)
			})
		})
	}
}

func TestDocumentInAnotherStorageIsReadBeforeItIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := newPlugin(), newPlugin()
		earlier, m := NewMemory(), NewMemory()
		brake(earlier, "seo")
		earlier.StartSaver(SaverConfig{Storage: second}).Stop()

		old := m.StartSaver(SaverConfig{Storage: first, StorageID: "first"})
		brake(m, "ai")
		testkit.Must(t, old.Save())
		next := m.StartSaver(SaverConfig{Storage: second, StorageID: "second"})
		old.Stop()
		next.Stop()
		testkit.Equal(t, "saved", second.savedBrakes(), "ai;seo;")
	})
}

func TestSaveSaysWhyItFailedAndKeepsTrying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		m, storage := NewMemory(), newPlugin()
		saver := m.StartSaver(SaverConfig{Storage: storage, Log: log.Logger()})
		defer saver.Stop()
		storage.closed.Store(true)
		brake(m, "ai")
		testkit.Fails(t, saver.Save(), "a restart would forget", "botgate/state/", "the plugin is closed")
		time.Sleep(time.Minute)
		storage.closed.Store(false)
		time.Sleep(2 * time.Second)
		testkit.Equal(t, "saved", storage.savedBrakes(), "ai;")
		testkit.Equal(t, "log lines", log.Count("\n"), 1)
	})
}

func TestNodesOnOneStorageKeepTheirOwnState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := newPlugin()
		var savers []*Saver
		for _, node := range []string{"ai", "seo", "idle"} {
			m := NewMemory()
			savers = append(savers, m.StartSaver(SaverConfig{Storage: storage, Node: node}))
			if node != "idle" {
				brake(m, node)
			}
		}
		for _, saver := range savers {
			saver.Stop()
		}
		for node, want := range map[string]string{"ai": "ai;", "seo": "seo;", "idle": "", "the last one's replacement": "seo;"} {
			testkit.Equal(t, "the brakes of "+node, storage.brakesOf(node), want)
		}
	})
}

func TestNodesWithOneNameLoseNothingAndAreToldSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log testkit.Log
		storage := newPlugin()
		config := SaverConfig{Storage: storage, Log: log.Logger()}
		earlier := NewMemory()
		brake(earlier, "ads")
		earlier.StartSaver(config).Stop()

		a, b := NewMemory(), NewMemory()
		first := a.StartSaver(config)
		defer first.Stop()
		testkit.Must(t, first.Save())
		testkit.Equal(t, "the log after a plain restart", log.String(), "")
		second := b.StartSaver(config)
		defer second.Stop()
		brake(a, "ai")
		testkit.Must(t, first.Save())
		brake(b, "seo")
		testkit.Must(t, second.Save())
		testkit.Equal(t, "saved", storage.savedBrakes(), "ads;ai;seo;")
		testkit.Contains(t, log.String(), "data directory")
	})
}

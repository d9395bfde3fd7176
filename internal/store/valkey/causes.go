package valkey

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// failoverPhrases are in the errors of a primary that has become a replica.
var failoverPhrases = []string{"READONLY", "MASTERDOWN"}

func mentions(err error, phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

// causes says what a server's errors mean for the owner, by phrases in them.
var causes = []struct {
	phrases []string
	advice  string
}{
	{
		phrases: []string{"CROSSSLOT", "CLUSTERDOWN", "MOVED ", "cluster mode"},
		advice:  "the server is in cluster mode, which botgate cannot use; give it a server with cluster-enabled no",
	},
	{
		phrases: failoverPhrases,
		advice: "the server is a read-only replica. After a failover that passes by itself; " +
			"if it lasts, give a name that follows the primary, or Sentinel's URL",
	},
	{
		phrases: []string{"all sentinels"},
		advice:  "no Sentinel names a primary; check the URL's addresses, password and master_name",
	},
	{
		phrases: []string{"NOPERM", "ACL failure", "user executing the script"},
		advice:  "the user's ACL forbids a command or key that botgate needs; allow those that docs/cluster.md lists",
	},
	{
		phrases: []string{"NOAUTH", "WRONGPASS", "without any password configured"},
		advice:  "the server does not accept the user and password; correct them in the store's URL",
	},
	{
		phrases: []string{"OOM "},
		advice:  "the server is out of memory; raise its maxmemory",
	},
	{
		phrases: []string{"unknown command", "Unknown Redis command"},
		advice:  "the server lacks a command that botgate needs; enable those that docs/cluster.md lists",
	},
	{
		phrases: []string{"WRONGTYPE"},
		advice:  "another program has written to one of botgate's keys, which begin with botgate:; delete that key",
	},
}

// Explain puts the cause and the fix in front of a server's error, if it knows them.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	for _, cause := range causes {
		if mentions(err, cause.phrases) {
			return fmt.Errorf("%s (%w)", cause.advice, err)
		}
	}
	return err
}

// IsTimeout reports whether a call ran out of time, on the server or in the queue for a connection.
func IsTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return (ok && netErr.Timeout()) || errors.Is(err, redis.ErrPoolTimeout)
}

// IsFailover reports whether the server has become a replica.
func IsFailover(err error) bool { return mentions(err, failoverPhrases) }

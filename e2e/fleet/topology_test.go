package fleet

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/harness"
)

type server = *harness.Valkey

// replicating makes a replica's first copy start at once.
const replicating = "repl-diskless-sync-delay 0"

func awaitReplica(t *testing.T, replica server) {
	harness.Eventually(t, "the replica to catch up", func() bool { return replica.Info("master_link_status") == "up" })
}

// cutReplicas leaves a primary's replicas with what they have, so that a failover goes back in time.
func cutReplicas(primary server) {
	primary.Do("ACL", "SETUSER", "default", "-psync", "-sync")
	primary.Do("CLIENT", "KILL", "TYPE", "replica")
}

func awaitPromotion(t *testing.T, replica server) {
	harness.Eventually(t, "the replica's promotion", func() bool {
		role, err := replica.Try("ROLE") // a Sentinel closes the connections of the replica that it promotes
		return err == nil && strings.Contains(role.String(), "master")
	})
}

// A sentinelSet is a primary, its replica, and a Sentinel that has a password of its own.
type sentinelSet struct{ primary, replica, sentinel server }

func startSentinelSet(t *testing.T, program string, config ...string) sentinelSet {
	config = append(config, replicating)
	s := sentinelSet{primary: harness.StartValkey(t, program, config...)}
	s.replica = harness.StartValkey(t, program, append(config, "replicaof 127.0.0.1 "+s.primary.Port)...)
	awaitReplica(t, s.replica)
	s.sentinel = harness.NewValkey(t, program, "user default on >watch ~* &* +@all",
		"sentinel monitor main 127.0.0.1 "+s.primary.Port+" 1", "sentinel down-after-milliseconds main 2000")
	s.sentinel.Start("--sentinel")
	harness.Eventually(t, "the Sentinel to know the replica", func() bool {
		return strings.Contains(s.sentinel.Text("SENTINEL", "REPLICAS", "main"), "master-link-status:ok")
	})
	return s
}

func (s sentinelSet) url() string {
	return s.sentinel.URL() + "?master_set=main&sentinel_password=watch"
}

// A cluster is three primaries with equal ranges of slots, and a replica of the first.
type cluster struct {
	primaries []server
	replica   server
}

const slots = 16384

func startCluster(t *testing.T, program string, config ...string) cluster {
	var nodes []server
	for range 4 {
		bus := harness.FreePort(t)
		node := harness.StartValkey(t, program, append(config, replicating, "cluster-enabled yes", "cluster-port "+bus,
			"cluster-node-timeout 2000", "cluster-replica-validity-factor 0", "cluster-allow-replica-migration no")...)
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(len(nodes)+1))
		for _, other := range nodes {
			other.Do("CLUSTER", "MEET", "127.0.0.1", node.Port, bus)
		}
		nodes = append(nodes, node)
	}
	c := cluster{nodes[:3], nodes[3]}
	for i, node := range c.primaries {
		node.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/3), strconv.Itoa((i+1)*slots/3-1))
	}
	harness.Eventually(t, "the replica to meet its primary", func() bool {
		_, err := c.replica.Try("CLUSTER", "REPLICATE", id(nodes[0]))
		return err == nil
	})
	awaitReplica(t, c.replica)
	harness.Eventually(t, "the Cluster to form", func() bool {
		return !slices.ContainsFunc(nodes, func(node server) bool {
			return !strings.Contains(node.Text("CLUSTER", "INFO"), "cluster_state:ok") || !strings.Contains(node.Text("CLUSTER", "NODES"), "slave ")
		})
	})
	return c
}

func id(node server) string { return node.Text("CLUSTER", "MYID") }

func (c cluster) url() string { return c.primaries[0].URL() + "?addr=" + c.primaries[1].Addr() }

// usedSlots returns the slots in which a node holds keys.
func usedSlots(node server) (used []string) {
	for _, partition := range node.Strings("KEYS", "*}") {
		used = append(used, node.Text("CLUSTER", "KEYSLOT", partition))
	}
	return used
}

// migrate moves a node's slots key by key, and calls midway while each is split between the two.
func (c cluster) migrate(from, to server, midway func()) {
	moving, fromID, toID := usedSlots(from), id(from), id(to)
	move := func(slot, most string) {
		if keys := from.Strings("CLUSTER", "GETKEYSINSLOT", slot, most); len(keys) > 0 {
			from.Do(append([]string{"MIGRATE", "127.0.0.1", to.Port, "", "0", "30000", "KEYS"}, keys...)...)
		}
	}
	for _, slot := range moving {
		to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
		from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
		move(slot, "2")
	}
	midway()
	for _, slot := range moving {
		move(slot, "10000")
		to.Do("CLUSTER", "SETSLOT", slot, "NODE", toID)
		from.Do("CLUSTER", "SETSLOT", slot, "NODE", toID)
	}
}

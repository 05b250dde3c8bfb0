package deploy

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/nexcached/nexcached/e2e/harness"
)

// secret stands for the value of every key of every Secret.
const secret = token

// manifests is the output of kustomize or helm, with the fields that the tests read.
type manifests []object

type object struct {
	Kind     string
	Metadata metadata
	Data     map[string]string
	Spec     struct {
		Selector struct {
			MatchLabels map[string]string `yaml:"matchLabels"`
		}
		Template struct {
			Metadata metadata
			Spec     pod
		}
		Endpoints []struct{ Port string } `yaml:"podMetricsEndpoints"`
	}
}

type metadata struct {
	Name                string
	Labels, Annotations map[string]string
}

type pod struct {
	InitContainers []container `yaml:"initContainers"`
	Containers     []container
	Volumes        []struct {
		Name     string
		EmptyDir *struct{} `yaml:"emptyDir"`
	}
	GracePeriod int `yaml:"terminationGracePeriodSeconds"`
}

type container struct {
	Name          string
	Command       []string
	RestartPolicy string `yaml:"restartPolicy"`
	Env           []struct {
		Name, Value string
		ValueFrom   *struct{} `yaml:"valueFrom"`
	}
	EnvFrom []struct {
		ConfigMapRef struct{ Name string } `yaml:"configMapRef"`
	} `yaml:"envFrom"`
	Ports     []port
	Resources struct{ Requests, Limits resources }
	Startup   *probe `yaml:"startupProbe"`
	Readiness *probe `yaml:"readinessProbe"`
	Liveness  *probe `yaml:"livenessProbe"`
	Lifecycle struct {
		PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type port struct {
	Name   string
	Number string `yaml:"containerPort"`
}

type resources struct {
	Memory  string
	Storage string `yaml:"ephemeral-storage"`
}

type probe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
	Exec    struct{ Command []string }
}

func render(t testing.TB, dir string) string {
	t.Helper()
	return output(t, command(t, "kustomize", "build", dir))
}

func parse(t testing.TB, rendered string) (all manifests) {
	t.Helper()
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var o object
		harness.Check(t, yaml.Unmarshal([]byte(document), &o))
		all = append(all, o)
	}
	return all
}

// container returns the first container of that name in any workload.
func (m manifests) container(t testing.TB, name string) container {
	t.Helper()
	for _, o := range m {
		pod := o.Spec.Template.Spec
		for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
			if c.Name == name {
				return c
			}
		}
	}
	t.Fatalf("no container is named %s", name)
	return container{}
}

// pod returns that of the first workload.
func (m manifests) pod() pod {
	return m[slices.IndexFunc(m, func(o object) bool { return o.Spec.Template.Spec.Containers != nil })].Spec.Template.Spec
}

// environment resolves a container's variables as the kubelet would.
func (m manifests) environment(c container) map[string]string {
	env := map[string]string{}
	for _, from := range c.EnvFrom {
		for _, o := range m {
			if o.Kind == "ConfigMap" && o.Metadata.Name == from.ConfigMapRef.Name {
				maps.Copy(env, o.Data)
			}
		}
	}
	for _, variable := range c.Env {
		env[variable.Name] = expand(variable.Value, env)
		if variable.ValueFrom != nil {
			env[variable.Name] = secret
		}
	}
	return env
}

func expand(text string, env map[string]string) string {
	for name, value := range env {
		text = strings.ReplaceAll(text, "$("+name+")", value)
	}
	return text
}

package docs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nexcached/nexcached/e2e/clients"
	"github.com/nexcached/nexcached/e2e/harness"
)

// goFromGit makes the go command take the project from $repo, and other modules from those that it has downloaded.
const goFromGit = `
	export GOPROXY=file://$(go env GOMODCACHE)/cache/download GOMODCACHE=$PWD/.modules GOFLAGS="-modcacherw -trimpath"
	export GOPRIVATE=github.com/nexcached GOSUMDB=off GIT_ALLOW_PROTOCOL=file
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$repo.insteadOf GIT_CONFIG_VALUE_0=https://github.com/nexcached/nexcached`

// Each script installs a client in an empty folder from $repo, a git repository, and runs the file "example".
// npm can't install from a subfolder of a git repository, so it has only the archive.
var installations = []struct{ name, language, script string }{
	{"go/git", "go", goFromGit + `
		go mod init example &>log
		go mod edit -go=1.23
		go get github.com/nexcached/nexcached/client/go@HEAD &>log
		grep -Eqx 'go 1.23(.0)?' go.mod
		mv example main.go
		go run .`},
	{"go/archive", "go", `
		git -C "$repo" archive --prefix=_nexcached/ HEAD | tar x
		go mod init example &>log
		go mod edit -replace github.com/nexcached/nexcached/client/go=./_nexcached/client/go
		mv example main.go
		GOPROXY=off go get . &>log
		go run .`},
	{"js/archive", "js", `
		ln -s "$checkout/client/js/node_modules" "$repo/client/js/"
		npm pack "$repo/client/js" &>log
		echo '{"type":"module"}' >package.json
		npm install --prefer-offline --no-audit ./nexcached-*.tgz keyv@5 @types/node@20 &>log
		cp example example.ts
		"$checkout/client/js/node_modules/.bin/tsc" --strict --noEmit --module nodenext --types node example.ts
		node --input-type=module <example`},
	{"python/archive", "python", `
		"$python" -m pip wheel --no-build-isolation --no-deps --no-index "$repo/client/python" &>log
		"$python" -m pip install --no-deps --no-index --target . nexcached-*.whl &>log
		test -f nexcached/py.typed
		"$python" example`},
	{"python/git", "python", `
		"$python" -m pip install --no-build-isolation --no-deps --no-index --target . "git+file://$repo#subdirectory=client/python" &>log
		"$python" example`},
}

func TestClientsInstallAndRunTheirREADMEs(t *testing.T) {
	harness.Slow(t)
	repo := t.TempDir()
	commit := bash(t, `
		git -C "$1" ls-files -z --cached --others --exclude-standard | tar -C "$1" -c --null --ignore-failed-read -T - | tar x
		git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test`)
	commit.Dir, commit.Args = repo, append(commit.Args, "bash", harness.Root())
	out, err := commit.CombinedOutput()
	if err != nil {
		t.Fatalf("copying the checkout: %v\n%s", err, out)
	}

	t.Run("server/git", func(t *testing.T) {
		cmd := bash(t, goFromGit+`
			CGO_ENABLED=0 GOBIN=$PWD go install github.com/nexcached/nexcached/cmd/nexcached@HEAD
			./nexcached version`)
		cmd.Env = append(cmd.Environ(), "repo="+repo)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	})
	for _, install := range installations {
		t.Run(install.name, func(t *testing.T) {
			if install.language == "js" {
				clients.NeedNodeModules(t)
			}
			var blocks []string
			for _, s := range sections(t, "client/"+install.language+"/README.md") {
				blocks = append(blocks, s.code[install.language])
			}
			example := strings.Join(blocks, "")
			cmd := bash(t, "trap 'cat log' ERR\n"+install.script)
			cmd.Env = append(cmd.Environ(), "PYTHONPATH=", "repo="+repo, "checkout="+harness.Root(), "python="+clients.Python(t).Path)
			code := strings.ReplaceAll(example, cacheURL, harness.Start(t, nil).URL)
			harness.Check(t, os.WriteFile(filepath.Join(cmd.Dir, "example"), []byte(code), 0o600))
			wantOutput(t, cmd, promisedOutput(t, example))
		})
	}
}

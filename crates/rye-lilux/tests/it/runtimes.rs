//! Each way of calling a script, and ordinary work inside the sandbox.

use serde_json::json;

use crate::support::*;

#[test]
fn python_is_called_in_each_of_its_conventions() {
    let world = World::new(
        ">>> project/.ai/tools/function/tool.py
'Async, noisy, with a helper'
import helper
async def execute(params, project_path):
    print('noise')
    return {'sum': helper.add(params['n']), 'project': project_path}
>>> project/.ai/tools/function/helper.py\ndef add(n): return n + 1
>>> project/.ai/tools/script.py\n'Script'\nimport json, sys\nprint(json.dumps([json.load(sys.stdin), sys.argv[1]]))
>>> project/.ai/tools/flags.py\n'Flags'\n__executor_id__ = 'python_runtime'\nimport json, sys\nprint(json.dumps(sys.argv[1:-1]))
>>> project/.ai/tools/sad.py\n'Sad'\ndef execute(params): return {'success': False, 'error': 'no luck'}
>>> project/.ai/tools/raises.py\n'Raises'\ndef execute(params, project_path):\n    raise ValueError('bad value')",
    );
    let mut client = world.signed();
    assert_eq!(data(client.execute("function", json!({"n": 1}))), json!({"sum": 2, "project": world.path("project")}));
    assert_eq!(data(client.execute("script", json!({"é": 1}))), json!([{"é": 1}, "--project-path"]));
    let flags =
        data(client.execute("flags", json!({"a": "x y", "b": true, "c": false, "d": null, "e": [1], "f": "-g"})));
    assert_eq!(flags, json!(["--a", "x y", "--b", "--e", "[1]", "--f=-g", "--project-path"]));
    assert!(refusal(client.run("sad"), "failed").contains("no luck"));
    let traceback = refusal(client.run("raises"), "failed");
    assert!(traceback.contains("raises.py\", line 4") && traceback.contains("ValueError: bad value"), "{traceback}");
}

#[test]
fn a_value_stays_text_wherever_it_goes() {
    let world = World::new(
        r#">>> project/.ai/tools/variable.sh
# Variable
printf '%s|' "$RYE_PARAM_v"
>>> project/.ai/tools/argument.yaml
description: Argument
parameters: [{name: v, type: string}, {name: absent, type: string}]
config: {command: printf, args: ['%s|', '{v}', '{absent}']}
>>> project/.ai/tools/script.yaml
description: Script
executor_id: bash_runtime
parameters: [{name: v, type: string}]
config:
  command: |
    # it's a comment
    cat <<EOF | tr '\n' '|'
    {v}
    EOF
    x=own; printf '%s|' {v} "{v}" '{v}' "$(printf %s {v})" ${v} ${x}"#,
    );
    let (mut client, value) = (world.signed(), "a  b; $(echo x) `y` ' \" * {v} ${HOME}");
    let mut printed =
        |id| data(client.execute(id, json!({"v": value, "command": "false", "tool_path": "x"})))["stdout"].clone();
    assert_eq!([printed("variable"), printed("argument")], [format!("{value}|"), format!("{value}|")]);
    assert_eq!(printed("script"), format!("{value}|").repeat(6) + "own|");
}

#[test]
#[ignore = "needs node"]
fn javascript_is_called_as_a_module_as_commonjs_and_as_a_script() {
    let module = "/** Module */\r\nimport { n } from 'dep';\r\nexport const CONFIG_SCHEMA = { properties: { a: { default: 1 } } };\r\n\
                  export async function execute(params) { console.log('noise'); return params.a + n; }\r\n";
    let world = World::new(
        ">>> project/node_modules/dep/index.js\nexports.n = 10;
>>> project/.ai/tools/common.js\n// Common\nmodule.exports = { __version__: '2.0.0', execute: (params) => require('dep').n };
>>> project/.ai/tools/script.js\n// Script\nif (require.main === module) process.stdin.pipe(process.stdout);
>>> home/.ai/tools/mine.js\n// Mine\nexports.execute = () => require('dep').n;",
    );
    world.write("project/.ai/tools/module.JS", format!("\u{feff}\r\n// A title\r\n{module}"));
    let mut client = world.signed();
    client.sign_user();
    assert_eq!(["module", "common", "script"].map(|id| data(client.run(id))), [json!(11), json!(10), json!({})]);
    assert_eq!(
        [&client.load("common")["metadata"]["version"], &client.load("module")["metadata"]["description"]],
        ["2.0.0", "Module"]
    );
    assert!(refusal(client.run("mine"), "failed").contains("Cannot find module"));
}

#[test]
#[ignore = "needs perl"]
fn perl_is_added_with_the_manuals_two_data_files() {
    let manual = include_str!("../../../rye/library/knowledge/rye/runtimes.md");
    let files: Vec<_> = manual.split("```yaml\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let world =
        World::new(">>> project/.ai/tools/camel.pl\n# ---\n# description: Shout a zeppelin\n# ---\nprint uc <STDIN>;");
    let mut client = world.serve();
    assert!(client.find("zeppelin").is_empty());
    world.write("home/.ai/tools/runtimes/perl.yaml", files[0]);
    world.write("home/.ai/tools/extractors/perl.yaml", files[1]);
    client.sign_user();
    assert_eq!(client.find("zeppelin"), ["camel"]);
    client.sign("camel");
    assert_eq!(data(client.execute("camel", json!({"a": "b"}))), json!({"A": "B"}));
}

#[test]
#[ignore = "needs git, and Python's venv"]
fn ordinary_work_succeeds_in_the_sandbox() {
    let tool = ">>> project/.ai/tools/work.py
'Work'
import multiprocessing, os, shutil, sqlite3, subprocess, sys, tempfile
import installed
def execute(params, project_path):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy('README', folder)
        git = 'git -c user.name=t -c user.email=t@example.com'
        subprocess.run(f'{git} init -q && {git} add . && {git} commit -qm x && python3 -m venv --without-pip v', shell=True, cwd=folder, check=True)
        sqlite3.connect(folder + '/db').execute('create table t (a)')
    if params['namespaces']:
        with multiprocessing.Pool(2) as pool:
            assert pool.map(abs, [-1]) == [1]
    status = subprocess.run(['git', 'status', '--short', 'README'], capture_output=True, text=True, check=True)
    return [installed.NAME, status.stdout]
>>> project/README\nhello\n>>> project/.env\nA=b\n>>> home/.gitconfig\n[user]\nname = private";
    for (abi, namespaces) in [(99, true), (2, false), (1, false)] {
        let world = World::new(tool).env("LILUX_LANDLOCK_ABI", abi).env("LILUX_NAMESPACES", u8::from(namespaces));
        let setup = "git init -q && python3 -m venv --without-pip .venv && cd .venv/lib/*/site-packages && echo \"NAME = 'venv'\" > installed.py";
        assert!(
            std::process::Command::new("sh")
                .args(["-c", setup])
                .current_dir(world.path("project"))
                .status()
                .unwrap()
                .success()
        );
        let mut client = world.signed();
        let namespaces = data(client.run("core/system"))["sandbox"]["namespaces"].take();
        assert_eq!(data(client.execute("work", json!({"namespaces": namespaces}))), json!(["venv", "?? README\n"]));
    }
}

#[test]
fn a_program_installed_under_the_home_folder_runs_but_its_neighbours_stay_closed() {
    let world = World::new(
        ">>> home/.local/lib/greeting\n1
>>> home/.local/share/keyrings/login\ncanary
>>> project/.ai/tools/call.sh\n# Call\ngreet\n>>> project/.ai/tools/pry.sh\n# Pry\ncat {root}/home/.local/share/keyrings/login",
    );
    world.write_program("home/.local/bin/greet", &format!("cat {}", world.path("home/.local/lib/greeting").display()));
    let path = format!("{}:/usr/bin:/bin", world.path("home/.local/bin").display());
    let world = world.env("PATH", path);
    world.write_program("home/work/ops.sh", "echo 2; cat $RYE_PARAM_also 2>/dev/null; true");
    world.write("home/work/notes", "canary");
    world.link("home/.local/bin/ops", world.path("home/work/ops.sh"));
    world.write("project/.ai/tools/linked.yaml", "description: Linked\nconfig: {command: ops}\n");
    let mut client = world.signed();
    assert_eq!(data(client.execute("linked", json!({"also": world.path("home/work/notes")}))), 2);
    assert_eq!(data(client.run("call")), 1);
    assert!(refusal(client.run("pry"), "failed").contains(r#"{"read":["~/.local/share/keyrings"]}"#));
}

#[test]
fn what_an_author_plainly_means_is_what_happens() {
    let world = World::new(
        ">>> project/.ai/tools/numbers.yaml
description: Numbers
input_schema: {name: {type: string, required: true}}
config:
  command: echo
  args: [3.10, 0755, true]
>>> project/.ai/tools/bare.yaml\ndescription: Bare\nconfig:\n  command: echo\n  args:\n    - {name}
>>> project/.ai/tools/csv.py
'Rich values'
import csv, dataclasses
@dataclasses.dataclass
class Row:
    n: int
try:
    def execute(params): return [Row(1), {2}, map(str, [3]), csv.QUOTE_ALL]
except ImportError: pass
>>> project/.ai/tools/package/tool.py\n'Relative'\nfrom .helper import execute
>>> project/.ai/tools/package/helper.py\ndef execute(): return 5
>>> project/.ai/tools/version.sh\n# Version\necho 1.10
>>> project/.ai/tools/own.sh\n# Own program\nmine",
    );
    world.write_program("project/.venv/bin/mine", "echo 6");
    let mut client = world.signed();
    refusal(client.run("numbers"), "invalid_parameters");
    let printed =
        ["numbers", "bare", "version"].map(|id| data(client.execute(id, json!({"name": "x"})))["stdout"].take());
    assert_eq!(printed, ["3.10 0755 true\n", "x\n", "1.10\n"]);
    assert_eq!(
        ["csv", "package", "own"].map(|id| data(client.run(id))),
        [json!([{"n": 1}, [2], ["3"], 1]), json!(5), json!(6)]
    );
}

#[test]
fn a_listed_exit_is_an_answer_and_a_failures_text_comes_once() {
    let tool = "# ---\n# description: Test\n# config: {ok_exit_codes: [1]}\n# ---\necho one test failed >&2; exit $RYE_PARAM_code";
    let job = directive("job", "", "", r#"<step name="test" type="command" ok_exit_codes="1, 5">exit 5</step>"#);
    let world = World::new(&format!(">>> project/.ai/tools/tests.sh\n{tool}{job}"));
    let mut client = world.signed();
    assert_eq!(data(client.run("job"))["return_code"], 5);
    let answer = data(client.execute("tests", json!({"code": 1})));
    assert_eq!(answer, json!({"stdout": "", "stderr": "one test failed\n", "return_code": 1}));
    let failure = client.execute("tests", json!({"code": 2}));
    assert_eq!((&failure["code"], failure.to_string().matches("one test failed").count()), (&json!("failed"), 1));
}

#[test]
fn the_latest_line_is_the_progress_and_holds_no_secret() {
    let tool = shell_tool("slow", "{secrets: [TOKEN]}", "echo first; echo \"with $TOKEN\" >&2; sleep 600");
    let world = World::new(&tool).env("TOKEN", "canary-token");
    let mut client = world.signed();
    world.approve("slow");
    client.send("tools/call", json!({"name": "execute", "arguments": {"item_id": "slow"}}));
    let mut messages = std::iter::repeat_with(|| client.next()["params"]["message"].take());
    assert_eq!(messages.find(|message| message != "running" && message != "first").unwrap(), "with [redacted TOKEN]");
}

const TYPED: &str = "interface Point { x: number; y?: number }
type Pair<T> = [T, T]
enum Level { Low, High = Low + 5, Top, Name = 'n' }
abstract class Base<T> { abstract size(): number; declare extra: T; protected readonly seen?: T[] = [] }
class Box<T> extends Base<T> implements Point {
  x!: number
  constructor(private readonly value: T, public scale = 2) { super() }
  override size(this: Box<T>): number { return (this.value as unknown as string)!.length * this.scale }
}
function twice(n: number): Pair<number>;
function twice(n: any) { return [n, n] satisfies unknown[] }
const same = <T,>(value: T, other?: T): {
  value: T
} => ({ value })
const all = [Level.Top, Level[5], Level.Name, new Box<string>('é:b').size(), twice(1), same<number>(3).value] as const;";

#[test]
fn a_script_may_have_types() {
    let world = World::new("");
    let mut client = world.serve();
    let mut run = |code: &str| client.execute("core/code", json!({"code": code}));
    assert_eq!(data(run(&format!("{TYPED}\nreturn all")))["result"], json!([6, "High", "n", 6, [1, 1], 3]));
    assert_eq!(data(run("return call<any>('core/system').sandbox.confines"))["result"], true);
    assert_eq!(data(run("const [a, b, c] = [1, 2, 0]; return a < b && b > (c)"))["result"], true);
    assert!(refusal(run("let a: number = 1;\nthrow new Error('here')"), "failed").starts_with("Line 2"));
    assert!(refusal(run("let a = 1;\nlet b = ;"), "failed").starts_with("Line 2"));
}

#[test]
#[ignore = "needs Node"]
fn a_typescript_tool_runs_with_its_helpers() {
    let world = World::new(&format!(
        ">>> project/.ai/tools/typed/tool.ts\n/** Typed */\nimport type {{ Stats }} from 'node:fs';\nimport {{ all, type Point }} from './one.ts';\nimport {{ two }} from './two.js';
export const CONFIG_SCHEMA: object = {{type: 'object', required: ['x']}} as const;
export async function execute(params: Point): Promise<unknown> {{ return [params.x, two, all[0]] }}
>>> project/.ai/tools/typed/one.ts\n{TYPED}\nexport {{ all, type Point }}\n>>> project/.ai/tools/typed/two.ts\nexport const two: number = 2"
    ));
    let mut client = world.signed();
    assert_eq!(data(client.execute("typed", json!({"x": 1}))), json!([1, 2, 6]));
    refusal(client.run("typed"), "invalid_parameters");
    world.write("project/.ai/tools/spaced.ts", "// Spaced\n\nnamespace A { export const b = 1 }");
    assert!(client.sign("spaced").to_string().contains("need a compiler"));
}

#[test]
fn what_a_server_remembers_of_an_interpreter_never_outlasts_a_change() {
    let tool = "'Which'\nimport json, os\nprint(json.dumps(os.environ['PYTHONUSERBASE']))";
    let mut world = World::new(&format!(">>> project/.ai/tools/which.py\n{tool}\n>>> home/choice\nfirst"));
    let base = |world: &World| data(world.signed().run("which")).as_str().unwrap().to_owned();
    let kept = |world: &World| world.files("home/.cache/lilux/interpreters-v1").len();

    // A shim may choose otherwise for the next server, though its own file is the same.
    world.write_program("home/bin/shim", "PYTHONUSERBASE=/$(cat ~/choice) exec /usr/bin/python3 \"$@\"");
    world.set_env("RYE_PYTHON", world.path("home/bin/shim").display());
    assert_eq!(base(&world), "/first");
    world.write("home/choice", "second");
    assert_eq!(base(&world), "/second");

    world.set_env("RYE_PYTHON", "/usr/bin/python3");
    for name in ["/third", "/third", "/fourth"] {
        world.set_env("PYTHONUSERBASE", name);
        assert_eq!((base(&world), kept(&world)), (name.into(), 1));
    }
}

#[test]
fn a_shells_script_is_found_among_its_options_and_a_scripts_own_options_stay_values() {
    let world = World::new(">>> project/own.sh\nprintf '%s|' \"$2\"\n>>> project/enter.sh\nshift 4; exec sh \"$@\"");
    let (print, value) = ("printf '%s|' {v}", "a  b; echo * $(echo x)");
    let all = [
        json!(["-c", "-e", print]),
        json!(["-c", "--", print]),
        json!(["-eo", "pipefail", "-c", print]),
        json!(["-co", "pipefail", print]),
        json!(["own.sh", "-c", "{v}"]),
        json!(["enter.sh", "sh", "-v", "{tool_dir}:/t", "image", "-c", print]),
        json!(["-c", format!("bits=2; m=$((1<<bits))\n{print}")]),
        json!(["-c", format!(": <<END-TEXT\nit's\nEND-TEXT\n{print}")]),
        json!(["-c", "tr '\\n' '|' <<_EOF_\n{v}\n_EOF_"]),
    ];
    for (at, args) in all.iter().enumerate() {
        let config = json!({"command": "bash", "args": args});
        let tool = json!({"description": "Print", "parameters": [{"name": "v"}], "config": config});
        world.write(&format!("project/.ai/tools/t{at}.yaml"), tool.to_string());
    }
    let mut client = world.signed();
    for (at, args) in all.iter().enumerate() {
        assert_eq!(
            data(client.execute(&format!("t{at}"), json!({"v": value})))["stdout"],
            format!("{value}|"),
            "{args}"
        );
    }
}

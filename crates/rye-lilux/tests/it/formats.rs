//! Each item format, in the forms in which people save it.

use serde_json::{Value, json};

use crate::support::*;

const JANUARY: &str = r#"```xml
<directive name="ship" version="1.10">
  <metadata>
    <description>Ship a build &amp; tell people</description>
    <model_class tier="fast"/>
    <permissions><write resource="filesystem" path="dist/**"/><execute resource="tool" id="ops/*"/></permissions>
  </metadata>
  <philosophy>Never on a Friday.</philosophy>
  <inputs>
    <input name="target" type="enum" values="test,live" required="true">Where to</input>
    <input name="tries" type="integer" default="2"/>
  </inputs>
  <process>
    <wave number="1">
      <step name="build">
        <description>Build it</description>
        <action><![CDATA[Run:
```sh
make {target} < in && echo </step>
```]]></action>
        <verify>It exits with 0</verify>
      </step>
    </wave>
    <step name="tell">Try {input:tries} times. {env:HOME}</step>
  </process>
</directive>
```
"#;

const FEBRUARY: &str = r#"```xml
<directive name="greet" version="2.0.0" extends="base">
  <metadata>
    <description>Greet someone</description>
    <limits turns="3" duration_seconds="60"/>
    <permissions><execute><tool>text.*</tool></execute></permissions>
  </metadata>
  <inputs><input name="target" type="string" required="true"/></inputs>
</directive>
```

<process>
  <step name="say">Write <generated text> for {input:target} if a < b, as in <directive name="inner"></directive>.</step>
</process>
"#;

const ITEMS: [(&str, &str, &str); 9] = [
    ("directives/NAME", "md", JANUARY),
    ("directives/NAME", "md", FEBRUARY),
    (
        "directives/NAME/SKILL",
        "md",
        "---\nname: review\ndescription: Check two things: style and tests\n---\nRead the diff.\n",
    ),
    (
        "knowledge/NAME",
        "md",
        "---\ntitle: Retries\ndescription: Why: see #12\nversion: 1.10\ntags: [a]\n---\nNever retry.\n",
    ),
    ("knowledge/NAME", "md", "```yaml\nname: retries\ntitle: Retries\n```\nNever retry.\n"),
    (
        "tools/NAME",
        "py",
        "\"\"\"Echo it.\"\"\"\n__version__ = '1.0.0'\nCONFIG_SCHEMA = {'type': 'object'}\ndef execute(params, project_path):\n    return [params, '''a\nb''']\n",
    ),
    ("tools/NAME", "sh", "# ---\n# description: Echo it\n# version: 1.0.0\n# ---\nif true; then\n  cat\nfi\n"),
    ("tools/NAME/tool", "sh", "#!/bin/sh\n# ---\n# description: Echo it\n# ---\ncat\n"),
    (
        "tools/NAME",
        "yaml",
        "description: Echo: it\nexecutor_id: subprocess\nparameters: [{name: target, type: string}]\nconfig:\n  command: echo\n  args: ['{target}']\n",
    ),
];

/// What a client learns of an item, less what names the file.
fn observe(client: &mut Client, id: &str) -> Value {
    assert_eq!(client.sign(id)["status"], "signed", "{id}: {}", client.sign(id));
    let mut metadata = client.load(id)["metadata"].take();
    metadata["name"] = metadata["name"].as_str().unwrap().replace(id, "").into();
    let mut result = client.execute(id, json!({"target": "test"}));
    result.as_object_mut().unwrap().retain(|key, _| key != "id" && key != "metadata");
    assert_ne!(result["status"], "error", "{result:#}");
    json!({"metadata": metadata, "result": result})
}

#[test]
fn other_saved_forms_read_as_the_clean_file_does() {
    let world = World::new("");
    let mut client = world.serve();
    let mut clean = Vec::new();
    for (index, (path, extension, text)) in ITEMS.into_iter().enumerate() {
        let forms = [
            ("clean", extension.to_owned(), text.to_owned()),
            ("crlf", extension.into(), text.replace('\n', "\r\n")),
            ("cr", extension.into(), text.replace('\n', "\r")),
            ("bom", extension.into(), format!("\u{feff}{text}")),
            ("upper", extension.to_uppercase(), text.into()),
            ("blank", extension.into(), format!("\n \n{text}\n\n")),
            ("unended", extension.into(), text.trim_end().into()),
            ("title", extension.into(), format!("# A title\n\n{text}")),
        ];
        for (form, extension, text) in forms {
            let id = format!("{form}{index}");
            world.write(&format!("project/.ai/{}.{extension}", path.replace("NAME", &id)), text);
            let seen = observe(&mut client, &id);
            if form == "clean" {
                clean.push(seen);
            } else {
                // The title is part of the text that the model reads, and changes nothing else.
                assert_eq!(
                    seen.to_string().replace("# A title\\n\\n", "").replace("\\n\\n# A title", ""),
                    clean[index].to_string(),
                    "{id}"
                );
            }
        }
    }
    insta::assert_snapshot!(format!("{:#}", json!(clean)));
}

#[test]
fn parameters_are_checked_and_defaults_filled() {
    let world = World::new(
        ">>> project/.ai/tools/echo.sh
# ---
# description: Echo
# input_schema:
#   type: object
#   required: [path]
#   properties:
#     path: {type: string}
#     y: {type: integer, default: 3}
#     options: {type: object, properties: {mode: {enum: [on, off], default: unset}}}
# ---
cat",
    );
    let mut client = world.signed();
    let filled = data(client.execute("echo", json!({"path": "a", "y": null, "options": {}})));
    assert_eq!(filled, json!({"path": "a", "y": 3, "options": {"mode": "unset"}}));
    insta::assert_snapshot!(refusal(client.execute("echo", json!({"pathh": "a", "y": "x"})), "invalid_parameters"));
}

#[test]
fn a_skill_is_signed_with_its_files_and_they_can_be_read() {
    let long = "x".repeat(1100);
    let world = World::new(&format!(
        ">>> project/.ai/directives/pdf/SKILL.md\n---\nname: pdf\ndescription: {long}\n---\nSee forms.md.\n>>> project/.ai/directives/pdf/references/forms.md\nFill them."
    ));
    let mut client = world.serve();
    let signed = client.sign("*");
    assert_eq!((&signed["signed"], signed["warnings"].as_array().unwrap().len()), (&json!(["pdf"]), 1));
    assert!(world.read("project/.ai/directives/pdf/SKILL.md").starts_with("---\n# kiwi-mcp:validated:v2:"));
    assert_eq!(client.run("pdf")["files"], json!(["references/forms.md"]));
    assert_eq!(
        client.call("load", json!({"item_id": "pdf", "file": "references/forms.md"}))["content"],
        "Fill them.\n"
    );
    world.edit("project/.ai/directives/pdf/references/forms.md", "Fill", "Burn");
    refusal(client.run("pdf"), "modified");
}

#[test]
fn a_long_file_is_loaded_in_pages() {
    let (world, text) = (World::new(""), format!("# Long\n{}", "é \"quoted\"\n".repeat(9000)));
    world.write("project/.ai/knowledge/long.md", &text);
    let (mut client, mut joined, mut offset) = (world.serve(), String::new(), json!(0));
    while !offset.is_null() {
        let mut page = client.call("load", json!({"item_id": "long", "offset": offset}));
        assert!(page.to_string().chars().count() <= 24_000 && page["truncated"].is_null());
        joined += page["content"].as_str().unwrap();
        offset = page["next_offset"].take();
    }
    assert_eq!(joined, text);
}

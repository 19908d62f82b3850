use std::fs;

use tempfile::TempDir;

use super::*;

fn read(yaml: &[u8], bodies: &[u8]) -> Result<Vec<Definition>, String> {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("w.yaml"), yaml).unwrap();
    fs::write(folder.path().join("b.jsonl"), bodies).unwrap();
    Description::read(&folder.path().join("w.yaml")).map_err(|error| error.to_string())
}

fn server(yaml: &[u8], bodies: &[u8]) -> Server {
    match read(yaml, bodies).unwrap().as_slice() {
        [Definition { workload: Workload::Server(server), .. }] => server.clone(),
        other => panic!("{other:?}"),
    }
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_tenant_names_its_class_settings_and_rate() {
    let mut catalogue = Catalogue::default();
    for (text, tenant, command) in [
        ("fft", "fft@max", "fft:size=4096,precision=f32"),
        ("gemm8k@0.5", "gemm8k@0.5", "gemm:size=8192,precision=f32"),
        ("gemm:precision=fp16@MAX", "gemm-precision.fp16@max", "gemm:size=4096,precision=f16"),
        ("top=search:k=5,corpus=2000@10", "top@10", "search:corpus=2000,dimensions=768,k=5,precision=f16"),
        ("top@20,burst=3", "top@20,burst=3", "search:corpus=2000,dimensions=768,k=5,precision=f16"),
        ("big=gemm:size=64,precision=f16,yield", "big@max,yield", "gemm:size=64,precision=f16"),
        ("top@20", "top@20", "search:corpus=2000,dimensions=768,k=5,precision=f16"),
    ] {
        let member = catalogue.member(text).unwrap();
        assert_eq!(member.to_string(), tenant);
        assert_eq!(member.workload().command().unwrap(), format!("built-in {command}"));
    }
}

#[test]
fn a_wrong_tenant_is_told_what_is_right() {
    let mut catalogue = Catalogue::default();
    catalogue.member("a=fft").unwrap();
    for (text, expected) in [
        ("ftt", "ftt: no such workload. The built-in ones are fft, gemm,"),
        ("fft@200/s", "\"200/s\" is not a rate"),
        ("fft@200,yeild", "\"yeild\" is not burst=N or yield"),
        ("fft,burst=2", "bursts need a rate"),
        ("fft:sise=1", "fft has no setting \"sise\"; it has size and precision"),
        ("fft:size=-4", "size must be a whole number from 16 to 32768"),
        ("fft:precision=f16", "precision must be one of f32, f64"),
        ("decode:width=1000", "width must be a multiple of 128"),
        ("a=gemm", "a: two different workloads have this class"),
        ("probe=fft", "probe: this class is kept for tailgate's probe"),
    ] {
        let error = catalogue.member(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn files_read_as_people_save_them() {
    let (yaml, bodies) = ("class: a\nurl: http://127.0.0.1/x\nbodies: b.jsonl\n", "{\"a\": \"é\"}\n[2]\n");
    let clean = server(yaml.as_bytes(), bodies.as_bytes());
    assert_eq!((clean.method.as_str(), clean.bodies.join(" ")), ("POST", "{\"a\": \"é\"} [2]".into()));
    let savers: [fn(&str) -> Vec<u8>; 5] = [
        utf16,
        |text| format!("\u{feff}{text}").replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| format!("# a note\n\n{text}\n  \n").into(),
        |text| text.trim_end().into(),
    ];
    for save in savers {
        assert_eq!(server(&save(yaml), &save(bodies)), clean);
    }
    assert_eq!(server(format!("---\n# none\n---\n{yaml}---\n").as_bytes(), bodies.as_bytes()), clean);
}

#[test]
fn a_template_gives_the_command_and_the_image() {
    let yaml =
        b"{class: a, template: {spec: {containers: [{name: a, image: 'a:1', command: [run], args: [it]}]}}}";
    let definition = &read(yaml, b"").unwrap()[0];
    assert_eq!(
        (definition.workload.command().as_deref(), definition.image.as_deref()),
        (Some("run ***"), Some("a:1"))
    );
    assert_eq!(definition.command_digest(), Some(CommandDigest::of(["run", "it"])));
    let other = b"{class: a, command: other, template: {spec: {containers: [{name: a, command: [run]}]}}}";
    assert_eq!(read(other, b"").unwrap()[0].command_digest(), None);
}

#[test]
fn a_wrong_file_is_named_with_its_field() {
    let url = "class: a, url: 'http://127.0.0.1'";
    for (yaml, bodies, expected) in [
        ("# nothing".into(), "", "w.yaml: describes no workload"),
        ("command: a\nclass: a\n---\ncommand: b".into(), "", "w.yaml: document 2: class: is missing"),
        ("{class: a, comand: b}".into(), "", "unknown field `comand`"),
        ("{class: a}".into(), "", "needs a url, a command, or both"),
        ("{class: a, command: []}".into(), "", "command: is empty"),
        ("{class: a, command: b, body: c}".into(), "", "url: is missing"),
        ("{class: a, url: 'localhost:80'}".into(), "", "url: \"localhost:80\" is not a URL"),
        ("{class: a, url: 'http://127.0.0.1:{port}'}".into(), "", "url: {port} needs a command"),
        (
            "{class: a, template: {spec: {containers: [{name: a}]}}}".into(),
            "",
            "containers[0].command: is missing",
        ),
        (format!("{{{url}, timeout: 30}}"), "", "\"30\" is not a length of time"),
        (format!("{{{url}, promptTokens: 8}}"), "", "a url that ends in /v1"),
        ("{class: a, url: 'http://127.0.0.1/v1', body: a, model: b}".into(), "", "Give no body"),
        ("{class: a, url: 'http://127.0.0.1/v1', outputTokens: 0}".into(), "", "nonzero"),
        (format!("{{{url}, method: 'G T'}}"), "", "method: \"G T\" is not an HTTP method"),
        (format!("{{{url}, headers: {{a: \"b\\nc\"}}}}"), "", "headers: \"a\" has a character"),
        (format!("{{{url}, body: a, bodies: b.jsonl}}"), "", "give body or bodies, not both"),
        (format!("{{{url}, bodies: b.jsonl}}"), "\n", "b.jsonl: holds no request body"),
        (format!("{{{url}, bodies: b.jsonl}}"), "1\n{\n", "b.jsonl: line 2, column 1: is not one JSON value"),
    ] {
        let error = read(yaml.as_bytes(), bodies.as_bytes()).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

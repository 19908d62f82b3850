use super::{
    stream::TokenStream,
    watch::{doubt, read_activity},
};

const CHAT: &str = r#": a comment
data: {"choices":[{"delta":{"role":"assistant","content":""}}]}

event: chunk
data: {"choices":[{"delta":{"content":"é"}}]}

data:{"choices":
data: [{"delta":{"content":null,"reasoning_content":"b"}}]}

data: {"choices":[{"text":"c","finish_reason":"stop"}]}

data: {"choices":[],"usage":{"total_tokens":3}}

data: [DONE]

"#;

/// Each piece comes a millisecond after the last.
fn tokens(text: &str, piece: usize) -> Result<Vec<f64>, String> {
    let mut stream = TokenStream::default();
    for (at, bytes) in text.as_bytes().chunks(piece).enumerate() {
        stream.feed(bytes, at as f64).map_err(|error| error.to_string())?;
    }
    stream.finish(text.len() as f64).map_err(|error| error.to_string())
}

#[test]
fn a_token_is_an_event_with_text_however_the_stream_is_cut() {
    let texts =
        [CHAT.into(), CHAT.replace('\n', "\r\n"), CHAT.replace('\n', "\r"), CHAT.trim_end().to_owned()];
    for text in texts {
        for piece in [1, 2, 7, 4096] {
            assert_eq!(tokens(&text, piece).unwrap().len(), 3, "{text:?} in pieces of {piece}");
        }
    }
    let end_of_first_token = CHAT.find("\n\ndata:{").unwrap() + 1;
    assert_eq!(tokens(CHAT, 1).unwrap()[0], end_of_first_token as f64);
}

fn events(data: &[&str]) -> String {
    data.iter().flat_map(|data| ["data: ", data, "\n\n"]).collect()
}

#[test]
fn the_streams_of_triton_and_ollama_are_read() {
    let triton =
        [r#"{"model_name":"m","text_output":"a"}"#, r#"{"text_output":""}"#, r#"{"text_output":"b"}"#];
    assert_eq!(tokens(&events(&triton), 3).unwrap().len(), 2);
    let ollama =
        [r#"{"response":"a","done":false}"#, r#"{"message":{"content":"b"},"done":false}"#].join("\n");
    assert!(tokens(&ollama, 3).unwrap_err().contains("ended before"));
    assert_eq!(tokens(&format!("{ollama}\n{}\n", r#"{"response":"","done":true}"#), 3).unwrap().len(), 2);
}

#[test]
fn the_streams_of_tgi_and_of_the_responses_api_are_read() {
    let tgi = [
        r#"{"token":{"text":"a"},"generated_text":null}"#,
        r#"{"token":{"text":"b"},"generated_text":"ab"}"#,
    ];
    assert_eq!(tokens(&events(&tgi), 5).unwrap().len(), 2);
    for last in [r#"{"type":"response.completed"}"#, r#"{"type":"response.incomplete"}"#] {
        let responses = [
            r#"{"type":"ping"}"#,
            r#"{"type":"response.created","response":{"error":null}}"#,
            r#"{"type":"response.reasoning_text.delta","delta":"a"}"#,
            r#"{"type":"response.output_text.delta","delta":"b"}"#,
            r#"{"type":"response.output_text.done","text":"b"}"#,
            last,
        ];
        assert_eq!(tokens(&events(&responses), 5).unwrap().len(), 2);
    }
}

#[test]
fn a_dcgm_figure_that_is_missing_or_stands_still_is_doubted() {
    assert!(doubt("SM", &[None]).unwrap().contains("gives no SM"));
    assert!(doubt("SM", &[Some(5.0); 4]).unwrap().contains("DCGM_EXPORTER_INTERVAL=1000"));
    for fine in [&[][..], &[Some(5.0); 2], &[None, Some(5.0), Some(5.0), Some(5.1)]] {
        assert_eq!(doubt("SM", fine), None);
    }
}

#[test]
fn a_stream_that_fails_is_no_answer() {
    let token = "data: {\"choices\":[{\"text\":\"a\"}]}\n\n";
    for (text, expected) in [
        (token.into(), "ended before its answer did"),
        (format!("{token}data: {{\"error\":\"no memory\"}}\n\ndata: [DONE]\n\n"), "an error: \"no memory\""),
        (format!("{token}data: hello\n\n"), "not JSON"),
        (events(&[r#"{"choices":[{"text":"","finish_reason":"abort"}]}"#, "[DONE]"]), "an error: \"abort\""),
        (events(&[r#"{"choices":[{"finish_reason":"error"}]}"#, "[DONE]"]), "an error: \"error\""),
        (events(&[r#"{"type":"error","message":"too long"}"#]), "an error: \"too long\""),
        (events(&[r#"{"type":"response.failed","response":{"error":{"code":"busy"}}}"#]), "busy"),
        (events(&[r#"{"token":{"text":"a"},"generated_text":null}"#]), "ended before its answer did"),
        (events(&["hello"]), "unknown format, beginning \"hello\""),
        (events(&[r#"{"content":"a"}"#, "[DONE]"]), "unknown format"),
        ("x".repeat(2 << 20), "more than 1 MiB"),
    ] {
        let error = tokens(&text, 1 << 16).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn dcgm_figures_are_read_once_for_our_gpu() {
    let page = r#"# HELP DCGM_FI_PROF_SM_ACTIVE The ratio of cycles an SM has at least 1 warp assigned.
DCGM_FI_PROF_SM_ACTIVE{gpu="0",UUID="GPU-ab"} 0.9
DCGM_FI_PROF_SM_ACTIVE{gpu="1",UUID="GPU-a",pod="one} 1"} 0.5 1700000000
DCGM_FI_PROF_SM_ACTIVE{gpu="1",UUID="GPU-a",pod="two"} 0.5
DCGM_FI_PROF_DRAM_ACTIVE{gpu="1",UUID="GPU-a"} NaN
"#;
    assert_eq!(read_activity(page, "GPU-a"), Ok([Some(50.0), None]));
    assert_eq!(read_activity(page, "GPU-c"), Err("it has no figures for GPU-c".into()));
}

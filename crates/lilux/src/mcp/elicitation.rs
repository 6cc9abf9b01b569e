//! A question as an elicitation form, and the form's answer.

use std::time::Duration;

use rmcp::{
    RoleServer,
    model::{
        CallToolRequestParams, CallToolResponse, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction,
        InputRequest, InputRequiredResult,
    },
    service::RequestContext,
};
use serde::Deserialize;
use serde_json::json;

use crate::{Answer, Prompt};

const KEY: &str = "approval";

/// An empty capability means forms, from before there were modes.
pub(super) fn is_supported(context: &RequestContext<RoleServer>) -> bool {
    let capability = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    capability.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// The dialog's own buttons say yes or no. The form only asks how far a yes goes.
fn form(question: &Prompt) -> ElicitRequestParams {
    let approvals = Vec::from_iter(question.approvals.iter().map(Answer::to_string));
    let choice = json!({"type": "string", "title": "Your answer", "enum": approvals, "default": approvals.first()});
    let schema = json!({"type": "object", "properties": {"answer": choice}, "required": ["answer"]});
    let requested_schema = serde_json::from_value(schema).expect("the form is a valid elicitation schema");
    ElicitRequestParams::FormElicitationParams { meta: None, message: question.message.clone(), requested_schema }
}

/// A dismissed dialog is no answer: the person can still use the terminal.
fn chosen(question: &Prompt, result: &ElicitResult) -> Option<Answer> {
    match result.action {
        ElicitationAction::Accept => {
            let answer = &result.content.as_ref()?["answer"];
            question.approvals.iter().copied().chain([Answer::Deny]).find(|known| *answer == known.to_string())
        }
        ElicitationAction::Decline => Some(Answer::Deny),
        _ => None,
    }
}

pub(super) async fn ask(question: &Prompt, context: &RequestContext<RoleServer>, patience: Duration) -> Option<Answer> {
    chosen(question, &context.peer.create_elicitation_with_timeout(form(question), Some(patience)).await.ok()?)
}

pub(super) fn input_required(question: &Prompt, token: &str) -> CallToolResponse {
    let request = InputRequest::Elicitation(ElicitRequest::new(form(question)));
    InputRequiredResult::new(Some([(KEY.into(), request)].into()), Some(token.into())).into()
}

pub(super) fn repeated_answer(question: &Prompt, request: &CallToolRequestParams) -> Option<Answer> {
    chosen(question, &ElicitResult::deserialize(request.input_responses.as_ref()?.get(KEY)?).ok()?)
}

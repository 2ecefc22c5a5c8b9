//! The documents of OpenAPI 3, one for each group and version.

use pintle_object::resource::Resource;
use pintle_object::{Map, Str, Value, map};

use crate::custom::{self, Dialect};
use crate::parameters::Parameter;
use crate::routes::{self, Operation, Route};
use crate::{Schemas, compact, definitions, texts};

pub fn document(resources: &[&Resource], schemas: Schemas<'_>, name: &str) -> Option<Value> {
    let routes = routes::roots(resources).remove(name)?.routes(name);
    let custom = resources.iter().filter(|resource| routes::is_custom(resource) && crate::v3_shows(name, resource));
    let custom = custom.flat_map(|resource| custom::definitions(resource, &schemas(resource), Dialect::Three));
    Some(map! {
        "openapi" => "3.0.0",
        "info" => crate::info(),
        "paths" => routes.iter().map(|route| (&route.path, path_item(route))).collect::<Map>(),
        "components" => map! {
            "schemas" => custom.chain(definitions::reachable(&routes, schema).into_entries()).collect::<Map>(),
            "securitySchemes" => crate::security_schemes(),
        },
    })
}

/// Version 3 ignores whatever stands beside a reference, so there the reference moves into `allOf`.
fn schema(mut schema: Map) -> Map {
    if schema.len() > 1
        && let Some(target) = schema.remove("$ref")
    {
        schema.insert("allOf", vec![map! {"$ref" => target}]);
    }
    schema
}

fn path_item(route: &Route) -> Value {
    let operations = route.operations.iter().map(|each| (each.method, operation(each)));
    compact(Value::Map(operations.chain([("parameters", parameters(&route.parameters))]).collect()))
}

fn operation(operation: &Operation) -> Value {
    let body = operation.body.as_ref().map(|body| {
        compact(map! {"content" => content(operation.consumes, Some(body)), "required" => operation.requires_body()})
    });
    let reply = content(operation.produces, operation.reply.as_ref());
    compact(map! {
        "operationId" => &operation.id,
        "description" => &operation.description,
        "tags" => texts(&[&operation.tag]),
        "parameters" => parameters(&operation.parameters),
        "requestBody" => body,
        "responses" => operation.responses(|description| map! {"description" => description, "content" => reply.clone()}),
        "x-kubernetes-action" => operation.action,
        "x-kubernetes-group-version-kind" => operation.kind.clone(),
    })
}

fn content(media_types: &[&str], definition: Option<&Str>) -> Value {
    let reference = |name| map! {"$ref" => format!("#/components/schemas/{name}")};
    let media = map! {"schema" => definition.map_or(map! {"type" => "string"}, reference)};
    Value::Map(media_types.iter().map(|name| (*name, media.clone())).collect())
}

fn parameters(all: &[Parameter]) -> Value {
    let parameter = |each: &Parameter| {
        compact(map! {
            "name" => each.name,
            "in" => each.place,
            "description" => each.description,
            "required" => each.required(),
            "schema" => map! {"type" => each.ty, "uniqueItems" => true},
        })
    };
    Value::List(all.iter().map(parameter).collect())
}

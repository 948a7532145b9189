/* TensorFlow's C API, as Tenrill implements it: building, loading, inspecting and running graphs.
 *
 * An object from a TF_New function, or that a call returns as new, is the program's to delete. Deleting null does
 * nothing, and any other null handle gives TF_INVALID_ARGUMENT. Strings and buffers are copied if they are kept.
 * Graphs and sessions may be used from many threads at once; other objects may be while none changes them. */
#ifndef TENSORFLOW_C_C_API_H_
#define TENSORFLOW_C_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_attrtype.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_datatype.h"
#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The version of TensorFlow that the library stands in for, then "-tenrill." and its own. */
TF_CAPI_EXPORT const char* TF_Version(void);

/* A new buffer with the OpList of every supported op. */
TF_CAPI_EXPORT TF_Buffer* TF_GetAllOpList(void);

/* New buffers with a KernelList. Each op has one kernel, for the CPU, whose constraints are those of its signature. */
TF_CAPI_EXPORT TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status);
TF_CAPI_EXPORT TF_Buffer* TF_GetRegisteredKernelsForOp(const char* op, TF_Status* status);

/* From now on PrintV2 gives its text to every listener, and does not print it. */
TF_CAPI_EXPORT void TF_RegisterLogListener(void (*listener)(const char*));

typedef struct TF_StringView {
  const char* data;
  size_t len;
} TF_StringView;

/* Replaces the dtype, shape and data of `to` with those of a TensorProto. */
TF_CAPI_EXPORT void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status);

/* ---- Graphs ---- */

typedef struct TF_Graph TF_Graph;

/* A node. It lasts as long as its graph, or any session on that graph. */
typedef struct TF_Operation TF_Operation;

typedef struct TF_Output {
  TF_Operation* oper;
  int index;
} TF_Output;

typedef struct TF_Input {
  TF_Operation* oper;
  int index;
} TF_Input;

TF_CAPI_EXPORT TF_Graph* TF_NewGraph(void);

/* Sessions on the graph go on working. */
TF_CAPI_EXPORT void TF_DeleteGraph(TF_Graph* graph);

/* Null if there is none. The name has no ":0". */
TF_CAPI_EXPORT TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name);

/* Gives each node in turn, then null. Begin with `*position` at 0. */
TF_CAPI_EXPORT TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position);

/* -1 if the rank is unknown. */
TF_CAPI_EXPORT int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status);

/* `rank` must be what TF_GraphGetTensorNumDims gives. An unknown size is -1. */
TF_CAPI_EXPORT void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int rank,
                                           TF_Status* status);

/* Adds to what is known of a shape, which must agree. A rank or size of -1 is unknown. The nodes that read the tensor
 * already keep their shapes, and runs do not hold the tensor to it. */
TF_CAPI_EXPORT void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int rank,
                                           TF_Status* status);

/* The dtypes and shapes behind a resource or variant tensor, as a HandleData: a new buffer, or null if unknown. */
TF_CAPI_EXPORT TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output);
TF_CAPI_EXPORT void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* handle_data, size_t length,
                                             TF_Status* status);

/* Has no effect, since every op has a shape rule. */
TF_CAPI_EXPORT void TF_SetRequireShapeInferenceFns(TF_Graph* graph, bool require);

/* Whether the tensor depends on no feed and no state. If so, `*result` is a new tensor with its value. */
TF_CAPI_EXPORT unsigned char TF_TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result,
                                                    TF_Status* status);

/* These fill an empty buffer with a GraphDef, a VersionDef, and an op's or a function's OpDef. */
TF_CAPI_EXPORT void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* result, TF_Status* status);
TF_CAPI_EXPORT void TF_GraphVersions(TF_Graph* graph, TF_Buffer* result, TF_Status* status);
TF_CAPI_EXPORT void TF_GraphGetOpDef(TF_Graph* graph, const char* op, TF_Buffer* result, TF_Status* status);

/* ---- Adding a node ---- */

/* A node that is being described. The calls that have no status leave their mistakes for TF_FinishOperation. */
typedef struct TF_OperationDescription TF_OperationDescription;

/* `op` is an op, or a function of the graph. */
TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op, const char* name);

/* Checks the node and infers its shapes, and adds it or gives null. Either way, the description is gone. */
TF_CAPI_EXPORT TF_Operation* TF_FinishOperation(TF_OperationDescription* node, TF_Status* status);

/* The same as the two above. */
TF_CAPI_EXPORT TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op, const char* name);
TF_CAPI_EXPORT TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* node, TF_Status* status);

/* One call for each argument of the op, in order. They set the attrs that give the argument's dtypes and length. */
TF_CAPI_EXPORT void TF_AddInput(TF_OperationDescription* node, TF_Output input);
TF_CAPI_EXPORT void TF_AddInputList(TF_OperationDescription* node, const TF_Output* inputs, int count);

TF_CAPI_EXPORT void TF_AddControlInput(TF_OperationDescription* node, TF_Operation* source);
TF_CAPI_EXPORT void TF_SetDevice(TF_OperationDescription* node, const char* device);
TF_CAPI_EXPORT void TF_ColocateWith(TF_OperationDescription* node, TF_Operation* other);

/* An attr may be set twice only to the same value. In a shape, a rank or a size of -1 is unknown. */
TF_CAPI_EXPORT void TF_SetAttrInt(TF_OperationDescription* node, const char* name, int64_t value);
TF_CAPI_EXPORT void TF_SetAttrFloat(TF_OperationDescription* node, const char* name, float value);
TF_CAPI_EXPORT void TF_SetAttrBool(TF_OperationDescription* node, const char* name, unsigned char value);
TF_CAPI_EXPORT void TF_SetAttrType(TF_OperationDescription* node, const char* name, TF_DataType value);
TF_CAPI_EXPORT void TF_SetAttrString(TF_OperationDescription* node, const char* name, const void* bytes, size_t length);
TF_CAPI_EXPORT void TF_SetAttrShape(TF_OperationDescription* node, const char* name, const int64_t* dims, int rank);
TF_CAPI_EXPORT void TF_SetAttrTensor(TF_OperationDescription* node, const char* name, TF_Tensor* value,
                                     TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrFuncName(TF_OperationDescription* node, const char* name, const char* function,
                                       size_t length);
TF_CAPI_EXPORT void TF_SetAttrIntList(TF_OperationDescription* node, const char* name, const int64_t* values,
                                      int count);
TF_CAPI_EXPORT void TF_SetAttrFloatList(TF_OperationDescription* node, const char* name, const float* values,
                                        int count);
TF_CAPI_EXPORT void TF_SetAttrBoolList(TF_OperationDescription* node, const char* name, const unsigned char* values,
                                       int count);
TF_CAPI_EXPORT void TF_SetAttrTypeList(TF_OperationDescription* node, const char* name, const TF_DataType* values,
                                       int count);
TF_CAPI_EXPORT void TF_SetAttrStringList(TF_OperationDescription* node, const char* name, const void* const* starts,
                                         const size_t* lengths, int count);
TF_CAPI_EXPORT void TF_SetAttrShapeList(TF_OperationDescription* node, const char* name, const int64_t* const* dims,
                                        const int* ranks, int count);
TF_CAPI_EXPORT void TF_SetAttrTensorList(TF_OperationDescription* node, const char* name, TF_Tensor* const* values,
                                         int count, TF_Status* status);

/* From an encoded AttrValue, and from encoded TensorShapeProtos. */
TF_CAPI_EXPORT void TF_SetAttrValueProto(TF_OperationDescription* node, const char* name, const void* value,
                                         size_t length, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProto(TF_OperationDescription* node, const char* name, const void* shape,
                                               size_t length, TF_Status* status);
TF_CAPI_EXPORT void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* node, const char* name,
                                                   const void* const* shapes, const size_t* lengths, int count,
                                                   TF_Status* status);

/* In a function that is made of this node, the attr takes the value of the function's attr `parameter`. */
TF_CAPI_EXPORT void TF_SetAttrPlaceholder(TF_OperationDescription* node, const char* name, const char* parameter);

/* ---- Changing a node. A session that has run since the node was added keeps it as it was. ---- */

/* The two tensors' shapes must agree. Their dtypes are checked by the runs that need the node, as changed attrs are. */
TF_CAPI_EXPORT void TF_UpdateEdge(TF_Graph* graph, TF_Output source, TF_Input input, TF_Status* status);

/* Gives a While one more input, which its attr T must already allow for. */
TF_CAPI_EXPORT void TF_AddWhileInputHack(TF_Graph* graph, TF_Output source, TF_Operation* node, TF_Status* status);

TF_CAPI_EXPORT void TF_AddOperationControlInput(TF_Graph* graph, TF_Operation* node, TF_Operation* source);
TF_CAPI_EXPORT void TF_RemoveAllControlInputs(TF_Graph* graph, TF_Operation* node);
TF_CAPI_EXPORT void TF_SetRequestedDevice(TF_Graph* graph, TF_Operation* node, const char* device);

/* The buffers hold an AttrValue, and a FullTypeDef. */
TF_CAPI_EXPORT void TF_SetAttr(TF_Graph* graph, TF_Operation* node, const char* name, TF_Buffer* value,
                               TF_Status* status);
TF_CAPI_EXPORT void TF_ClearAttr(TF_Graph* graph, TF_Operation* node, const char* name, TF_Status* status);
TF_CAPI_EXPORT void TF_SetFullType(TF_Graph* graph, TF_Operation* node, const TF_Buffer* full_type);

/* ---- Nodes ---- */

TF_CAPI_EXPORT const char* TF_OperationName(TF_Operation* node);
TF_CAPI_EXPORT const char* TF_OperationOpType(TF_Operation* node);

/* The device that the node asks for. It runs on the CPU regardless. */
TF_CAPI_EXPORT const char* TF_OperationDevice(TF_Operation* node);

TF_CAPI_EXPORT void TF_OperationToNodeDef(TF_Operation* node, TF_Buffer* result, TF_Status* status);

/* For an unsupported op, the count covers the outputs that other nodes read, and the dtypes are 0. */
TF_CAPI_EXPORT int TF_OperationNumOutputs(TF_Operation* node);
TF_CAPI_EXPORT int TF_OperationNumInputs(TF_Operation* node);
TF_CAPI_EXPORT TF_DataType TF_OperationOutputType(TF_Output output);
TF_CAPI_EXPORT TF_DataType TF_OperationInputType(TF_Input input);

/* How many tensors an argument of the op's signature stands for; -1 on error. */
TF_CAPI_EXPORT int TF_OperationOutputListLength(TF_Operation* node, const char* argument, TF_Status* status);
TF_CAPI_EXPORT int TF_OperationInputListLength(TF_Operation* node, const char* argument, TF_Status* status);

/* The output that an input reads. */
TF_CAPI_EXPORT TF_Output TF_OperationInput(TF_Input input);

/* The functions with `room` write at most that many items. Those that return a count give the whole count. */
TF_CAPI_EXPORT void TF_OperationAllInputs(TF_Operation* node, TF_Output* inputs, int room);
TF_CAPI_EXPORT int TF_OperationOutputNumConsumers(TF_Output output);
TF_CAPI_EXPORT int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int room);
TF_CAPI_EXPORT int TF_OperationNumControlInputs(TF_Operation* node);
TF_CAPI_EXPORT int TF_OperationGetControlInputs(TF_Operation* node, TF_Operation** inputs, int room);
TF_CAPI_EXPORT int TF_OperationNumControlOutputs(TF_Operation* node);
TF_CAPI_EXPORT int TF_OperationGetControlOutputs(TF_Operation* node, TF_Operation** outputs, int room);

/* ---- Attrs, with the defaults for those that a node leaves out ---- */

TF_CAPI_EXPORT int TF_OperationGetNumAttrs(TF_Operation* node);

/* -1 if there is no such attr. */
TF_CAPI_EXPORT int TF_OperationGetAttrNameLength(TF_Operation* node, int index);

/* Writes no NUL. */
TF_CAPI_EXPORT void TF_OperationGetAttrName(TF_Operation* node, int index, char* name, TF_Status* status);

typedef struct TF_AttrMetadata {
  unsigned char is_list;
  /* -1 unless it is a list. */
  int64_t list_size;
  /* For a list, the kind of its items. */
  TF_AttrType type;
  /* The bytes in its strings, or the dimensions in its shapes. -1 for other kinds, and for a shape of unknown rank. */
  int64_t total_size;
} TF_AttrMetadata;

TF_CAPI_EXPORT TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* node, const char* name, TF_Status* status);

/* Any attr, as an AttrValue. */
TF_CAPI_EXPORT void TF_OperationGetAttrValueProto(TF_Operation* node, const char* name, TF_Buffer* result,
                                                  TF_Status* status);

TF_CAPI_EXPORT void TF_OperationGetAttrInt(TF_Operation* node, const char* name, int64_t* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloat(TF_Operation* node, const char* name, float* value, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBool(TF_Operation* node, const char* name, unsigned char* value,
                                            TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrType(TF_Operation* node, const char* name, TF_DataType* value,
                                            TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrShape(TF_Operation* node, const char* name, int64_t* dims, int room,
                                             TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProto(TF_Operation* node, const char* name, TF_Buffer* result,
                                                        TF_Status* status);

/* Writes no NUL. */
TF_CAPI_EXPORT void TF_OperationGetAttrString(TF_Operation* node, const char* name, void* bytes, size_t room,
                                              TF_Status* status);

/* Gives a new tensor. */
TF_CAPI_EXPORT void TF_OperationGetAttrTensor(TF_Operation* node, const char* name, TF_Tensor** value,
                                              TF_Status* status);

TF_CAPI_EXPORT void TF_OperationGetAttrIntList(TF_Operation* node, const char* name, int64_t* values, int room,
                                               TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrFloatList(TF_Operation* node, const char* name, float* values, int room,
                                                 TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrBoolList(TF_Operation* node, const char* name, unsigned char* values, int room,
                                                TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTypeList(TF_Operation* node, const char* name, TF_DataType* values, int room,
                                                TF_Status* status);

/* These give new tensors, and new buffers. */
TF_CAPI_EXPORT void TF_OperationGetAttrTensorList(TF_Operation* node, const char* name, TF_Tensor** values, int room,
                                                  TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* node, const char* name, TF_Buffer** values,
                                                            int room, TF_Status* status);

/* These copy the items end to end into `storage`, which needs the metadata's `total_size`, and point `starts` there. */
TF_CAPI_EXPORT void TF_OperationGetAttrStringList(TF_Operation* node, const char* name, void** starts, size_t* lengths,
                                                  int room, void* storage, size_t storage_size, TF_Status* status);
TF_CAPI_EXPORT void TF_OperationGetAttrShapeList(TF_Operation* node, const char* name, int64_t** starts, int* ranks,
                                                 int room, int64_t* storage, int storage_size, TF_Status* status);

/* ---- Importing a GraphDef ---- */

/* Names given to the options are the GraphDef's own, without any prefix. Operations are the importing graph's. */
typedef struct TF_ImportGraphDefOptions TF_ImportGraphDefOptions;

TF_CAPI_EXPORT TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions(void);
TF_CAPI_EXPORT void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options);

/* Imported nodes are named "prefix/name". */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix);

/* Whether a name, or the prefix, gets "_1", "_2" and so on if the graph has it already. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* options, unsigned char on);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* options, unsigned char on);

/* For the nodes that name no device. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* options, const char* device);

/* Nodes that read "name:index" read `replacement` instead. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* options, const char* name,
                                                            int index, TF_Output replacement);

/* Nodes that wait for "^name" wait for `replacement` instead. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* options, const char* name,
                                                                   TF_Operation* replacement);

/* Every imported node runs after `node`. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* options, TF_Operation* node);

/* These ask for outputs and nodes in the results. A mapped output gives its replacement. */
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* options, const char* name,
                                                            int index);
TF_CAPI_EXPORT void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* options, const char* name);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* options);
TF_CAPI_EXPORT int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* options);

/* The arrays that its getters give last as long as it does. */
typedef struct TF_ImportGraphDefResults TF_ImportGraphDefResults;

TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* count,
                                                          TF_Output** outputs);
TF_CAPI_EXPORT void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* count,
                                                             TF_Operation*** nodes);

/* The mappings of tensors that the GraphDef neither has nor reads. A control mapping has the index -1. */
TF_CAPI_EXPORT void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results, int* count,
                                                                       const char*** names, int** indices);

TF_CAPI_EXPORT void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results);

/* Adds the nodes and functions, or on failure nothing. An unsupported op fails only the runs that need it. */
TF_CAPI_EXPORT void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                                           const TF_ImportGraphDefOptions* options, TF_Status* status);
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph, const TF_Buffer* graph_def,
                                                                           const TF_ImportGraphDefOptions* options,
                                                                           TF_Status* status);

/* `count` must be the number of outputs that the options ask for. */
TF_CAPI_EXPORT void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options, TF_Output* outputs,
                                                            int count, TF_Status* status);

/* Always TF_UNIMPLEMENTED: its buffer points to one of TensorFlow's C++ objects. */
TF_CAPI_EXPORT TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResultsNoSerialization(
    TF_Graph* graph, const TF_Buffer* graph_def, const TF_ImportGraphDefOptions* options, TF_Status* status);

/* ---- Functions ---- */

/* A FunctionDef. Once it is in a graph, a node calls it by having its name as the op. */
typedef struct TF_Function TF_Function;

/* There are none: pass null. */
typedef struct TF_FunctionOptions TF_FunctionOptions;

/* A new function, whose body is `nodes`. A `node_count` of -1 means every node but those of the inputs, each of which
 * must then have one output. Whatever the body reads or waits for must be in it, or be an input.
 *
 * Arguments are named after their nodes, in lower case. `output_names` and `description` may be null. `append_hash`
 * adds "_" and 11 characters to the name, which depend on the definition. */
TF_CAPI_EXPORT TF_Function* TF_GraphToFunction(const TF_Graph* graph, const char* name, unsigned char append_hash,
                                               int node_count, const TF_Operation* const* nodes, int input_count,
                                               const TF_Output* inputs, int output_count, const TF_Output* outputs,
                                               const char* const* output_names, const TF_FunctionOptions* options,
                                               const char* description, TF_Status* status);

/* The control outputs run in every call, whether or not an output needs them. Their names may be null. */
TF_CAPI_EXPORT TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* graph, const char* name, unsigned char append_hash, int node_count,
    const TF_Operation* const* nodes, int input_count, const TF_Output* inputs, int output_count,
    const TF_Output* outputs, const char* const* output_names, int control_output_count,
    const TF_Operation* const* control_outputs, const char* const* control_output_names,
    const TF_FunctionOptions* options, const char* description, TF_Status* status);

/* A new function, from an encoded FunctionDef. */
TF_CAPI_EXPORT TF_Function* TF_FunctionImportFunctionDef(const void* function_def, size_t length, TF_Status* status);

/* Graphs keep their copies. */
TF_CAPI_EXPORT void TF_DeleteFunction(TF_Function* function);

TF_CAPI_EXPORT const char* TF_FunctionName(TF_Function* function);
TF_CAPI_EXPORT void TF_FunctionToFunctionDef(TF_Function* function, TF_Buffer* result, TF_Status* status);

/* The function's own attrs, each as an AttrValue. */
TF_CAPI_EXPORT void TF_FunctionSetAttrValueProto(TF_Function* function, const char* name, const void* value,
                                                 size_t length, TF_Status* status);
TF_CAPI_EXPORT void TF_FunctionGetAttrValueProto(TF_Function* function, const char* name, TF_Buffer* result,
                                                 TF_Status* status);

/* Adds a function and, unless it is null, its gradient. A name that the graph has already must come with the same
 * definition, and a function can have only one gradient. On failure nothing is added. */
TF_CAPI_EXPORT void TF_GraphCopyFunction(TF_Graph* graph, const TF_Function* function, const TF_Function* gradient,
                                         TF_Status* status);

TF_CAPI_EXPORT int TF_GraphNumFunctions(TF_Graph* graph);

/* Gives at most `room` new functions, and returns how many. */
TF_CAPI_EXPORT int TF_GraphGetFunctions(TF_Graph* graph, TF_Function** functions, int room, TF_Status* status);

/* ---- Loops ---- */

/* Build the condition and the body in their two graphs, from the inputs there, which stand for the loop's variables.
 * Then set `cond_output` to a bool scalar, `body_outputs` to the variables' next values, and `name`. */
typedef struct TF_WhileParams {
  const int ninputs;
  TF_Graph* const cond_graph;
  const TF_Output* const cond_inputs;
  TF_Output cond_output;
  TF_Graph* const body_graph;
  const TF_Output* const body_inputs;
  TF_Output* const body_outputs;
  const char* name;
} TF_WhileParams;

/* `inputs` are the variables' first values. On success, finish or abort the loop, which frees the parameters. */
TF_CAPI_EXPORT TF_WhileParams TF_NewWhile(TF_Graph* graph, TF_Output* inputs, int count, TF_Status* status);
TF_CAPI_EXPORT void TF_AbortWhile(const TF_WhileParams* params);

/* Adds the loop's nodes as "name/...", or on failure none. `outputs` receives the variables' last values. */
TF_CAPI_EXPORT void TF_FinishWhile(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs);

/* The same, but it does not free the parameters. */
TF_CAPI_EXPORT void TF_FinishWhileHelper(const TF_WhileParams* params, TF_Status* status, TF_Output* outputs);

/* ---- Gradients ---- */

/* Adds the gradient of the sum of `y` for each of `x`, and puts it in `dy`. `dx` has the gradient of each `y`, or is null
 * for ones. An `x` that no `y` depends on is TF_INVALID_ARGUMENT; one that no gradient flows to gets a null operation.
 * An op with no gradient is TF_NOT_FOUND. A failure adds no node.
 *
 * The nodes are named "gradients/...", "gradients_1/..." and so on, or begin with a prefix that no node has. */
TF_CAPI_EXPORT void TF_AddGradients(TF_Graph* graph, TF_Output* y, int y_count, TF_Output* x, int x_count,
                                    TF_Output* dx, TF_Status* status, TF_Output* dy);
TF_CAPI_EXPORT void TF_AddGradientsWithPrefix(TF_Graph* graph, const char* prefix, TF_Output* y, int y_count,
                                              TF_Output* x, int x_count, TF_Output* dx, TF_Status* status,
                                              TF_Output* dy);

/* ---- Sessions ---- */

typedef struct TF_SessionOptions TF_SessionOptions;

TF_CAPI_EXPORT TF_SessionOptions* TF_NewSessionOptions(void);
TF_CAPI_EXPORT void TF_DeleteSessionOptions(TF_SessionOptions* options);

/* Takes a ConfigProto, of which intra_op_parallelism_threads and operation_timeout_in_ms take effect. */
TF_CAPI_EXPORT void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length, TF_Status* status);

/* Only the empty target, this process, can make a session. */
TF_CAPI_EXPORT void TF_SetTarget(TF_SessionOptions* options, const char* target);

/* A graph with its variables and other state. It sees the nodes that are added later. */
typedef struct TF_Session TF_Session;

TF_CAPI_EXPORT TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status);

/* Imports the meta graph with exactly these tags into the empty `graph`, restores its variables and runs its init op.
 * `run_options` may be null. `meta_graph` is null, or an empty buffer that receives the MetaGraphDef.
 *
 * The model's ops may touch only files in `folder`, paths that the program feeds, and the folders that the
 * environment variable TENRILL_ALLOW_FILES lists. */
TF_CAPI_EXPORT TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options, const TF_Buffer* run_options,
                                                        const char* folder, const char* const* tags, int tag_count,
                                                        TF_Graph* graph, TF_Buffer* meta_graph, TF_Status* status);

/* Computes the fetches and runs the targets, with `feed_values` in place of the feeds.
 *
 * The fed tensors stay the program's, and are not written. `results` receives a new tensor for each fetch, which
 * shares memory with nothing; on failure it receives nulls. `run_options` is null or a RunOptions, of which
 * timeout_in_ms, trace_level and output_partition_graphs take effect. `run_metadata` is null, or an empty buffer that
 * receives a RunMetadata. */
TF_CAPI_EXPORT void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* feeds,
                                  TF_Tensor* const* feed_values, int feed_count, const TF_Output* fetches,
                                  TF_Tensor** results, int fetch_count, const TF_Operation* const* targets,
                                  int target_count, TF_Buffer* run_metadata, TF_Status* status);

/* Begins a run whose feeds come, and whose fetches go, over several calls of TF_SessionPRun. Each is used once, and the
 * run ends when all have been. Free `*handle` with TF_DeletePRunHandle. */
TF_CAPI_EXPORT void TF_SessionPRunSetup(TF_Session* session, const TF_Output* feeds, int feed_count,
                                        const TF_Output* fetches, int fetch_count, const TF_Operation* const* targets,
                                        int target_count, const char** handle, TF_Status* status);

/* A wrong request leaves the run as it was. `targets` is ignored: those of the setup run as soon as they can. */
TF_CAPI_EXPORT void TF_SessionPRun(TF_Session* session, const char* handle, const TF_Output* feeds,
                                   TF_Tensor* const* feed_values, int feed_count, const TF_Output* fetches,
                                   TF_Tensor** results, int fetch_count, const TF_Operation* const* targets,
                                   int target_count, TF_Status* status);

TF_CAPI_EXPORT void TF_DeletePRunHandle(const char* handle);

/* Takes note of the graph's nodes as they are now, which every run does too. */
TF_CAPI_EXPORT void TF_ExtendSession(TF_Session* session, TF_Status* status);

/* Runs in progress, and later ones, end with TF_CANCELLED. Closing is optional, and may be repeated. */
TF_CAPI_EXPORT void TF_CloseSession(TF_Session* session, TF_Status* status);

/* No run may be in progress. */
TF_CAPI_EXPORT void TF_DeleteSession(TF_Session* session, TF_Status* status);

/* ---- Devices ---- */

typedef struct TF_DeviceList TF_DeviceList;

/* A new list, which has the one CPU. */
TF_CAPI_EXPORT TF_DeviceList* TF_SessionListDevices(TF_Session* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeviceList(TF_DeviceList* list);

TF_CAPI_EXPORT int TF_DeviceListCount(const TF_DeviceList* list);
TF_CAPI_EXPORT const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status);
TF_CAPI_EXPORT const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status);
TF_CAPI_EXPORT int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status);
TF_CAPI_EXPORT uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status);

/* ---- The older sessions, each of which has a graph of its own and finds tensors by their names ---- */

typedef struct TF_DeprecatedSession TF_DeprecatedSession;

TF_CAPI_EXPORT TF_DeprecatedSession* TF_NewDeprecatedSession(const TF_SessionOptions* options, TF_Status* status);
TF_CAPI_EXPORT void TF_CloseDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteDeprecatedSession(TF_DeprecatedSession* session, TF_Status* status);
TF_CAPI_EXPORT TF_DeviceList* TF_DeprecatedSessionListDevices(TF_DeprecatedSession* session, TF_Status* status);

/* Adds the nodes of a GraphDef, which may read those that were added before. */
TF_CAPI_EXPORT void TF_ExtendGraph(TF_DeprecatedSession* session, const void* graph_def, size_t length,
                                   TF_Status* status);

/* Like TF_SessionRun, TF_SessionPRunSetup and TF_SessionPRun. A tensor is named "node:index" or "node". */
TF_CAPI_EXPORT void TF_Run(
    TF_DeprecatedSession* session, const TF_Buffer* run_options, const char** feeds, TF_Tensor** feed_values,
    int feed_count, const char** fetches, TF_Tensor** results, int fetch_count, const char** targets, int target_count,
    TF_Buffer* run_metadata, TF_Status* status);
TF_CAPI_EXPORT void TF_PRunSetup(TF_DeprecatedSession* session, const char** feeds, int feed_count,
                                 const char** fetches, int fetch_count, const char** targets, int target_count,
                                 const char** handle, TF_Status* status);
TF_CAPI_EXPORT void TF_PRun(TF_DeprecatedSession* session, const char* handle, const char** feeds,
                            TF_Tensor** feed_values, int feed_count, const char** fetches, TF_Tensor** results,
                            int fetch_count, const char** targets, int target_count, TF_Status* status);

/* Closes every session of this process, of either kind, whichever containers are named. */
TF_CAPI_EXPORT void TF_Reset(const TF_SessionOptions* options, const char** containers, int count, TF_Status* status);

/* ---- ApiDefs: the names and words that generators of bindings give to ops ---- */

typedef struct TF_ApiDefMap TF_ApiDefMap;

/* Begins with an ApiDef for each op of an OpList. */
TF_CAPI_EXPORT TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list, TF_Status* status);
TF_CAPI_EXPORT void TF_DeleteApiDefMap(TF_ApiDefMap* map);

/* Merges ApiDefs in the text format, in which "<<END" quotes the lines up to "END". */
TF_CAPI_EXPORT void TF_ApiDefMapPut(TF_ApiDefMap* map, const char* text, size_t length, TF_Status* status);

/* A new buffer with an ApiDef, or null if the map has no such op. */
TF_CAPI_EXPORT TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* map, const char* op, size_t length, TF_Status* status);

/* ---- Plugins and servers, which are not supported ---- */

typedef struct TF_Library TF_Library;
typedef struct TF_Server TF_Server;

/* These give TF_NOT_FOUND if the file does not exist, and otherwise TF_UNIMPLEMENTED. */
TF_CAPI_EXPORT TF_Library* TF_LoadLibrary(const char* file, TF_Status* status);
TF_CAPI_EXPORT void TF_RegisterFilesystemPlugin(const char* file, TF_Status* status);

/* These give TF_UNIMPLEMENTED. */
TF_CAPI_EXPORT TF_Server* TF_NewServer(const void* server_def, size_t length, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStart(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerStop(TF_Server* server, TF_Status* status);
TF_CAPI_EXPORT void TF_ServerJoin(TF_Server* server, TF_Status* status);

/* These do nothing, and their results are empty. */
TF_CAPI_EXPORT TF_Buffer TF_GetOpList(TF_Library* library);
TF_CAPI_EXPORT void TF_DeleteLibraryHandle(TF_Library* library);
TF_CAPI_EXPORT const char* TF_ServerTarget(TF_Server* server);
TF_CAPI_EXPORT void TF_DeleteServer(TF_Server* server);

#ifdef __cplusplus
}
#endif

#endif

// Both products on the tensor cores, which stand still during every copy. README.md has the task.
//
// TODO: change load_tile(), and the order of the work in attention_kernel().
